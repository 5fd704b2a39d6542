//! Requests to the API server, as plain JSON and many at a time.

use anyhow::Result;
use kube::{
    Client,
    api::{ListParams, Patch, PatchParams, PostParams},
    core::Request,
};
use serde_json::Value;
use tokio::task::JoinSet;

/// As many as the controller has in flight.
const CONNECTIONS: usize = 64;

#[derive(Clone)]
pub struct Server(Client);

impl Server {
    pub async fn connect() -> Result<Self> {
        Ok(Self(Client::try_default().await?))
    }

    pub async fn create(&self, path: &str, object: &Value) -> Result<()> {
        let request =
            Request::new(path).create(&PostParams::default(), object.to_string().into())?;
        Ok(self.0.request_text(request).await.map(drop)?)
    }

    pub async fn patch_status(&self, path: &str, name: &str, patch: &Value) -> Result<()> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let request = Request::new(path).patch_subresource("status", name, &params, &patch)?;
        Ok(self.0.request_text(request).await.map(drop)?)
    }

    pub async fn list(&self, path: &str, params: &ListParams) -> Result<Value> {
        Ok(self.0.request(Request::new(path).list_metadata(params)?).await?)
    }

    /// Does a job for each item.
    pub async fn for_each<T, F>(
        &self,
        items: impl IntoIterator<Item = T>,
        job: impl Fn(Self, T) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut running = JoinSet::new();
        for item in items {
            if running.len() == CONNECTIONS {
                running.join_next().await.transpose()?.transpose()?;
            }
            running.spawn(job(self.clone(), item));
        }
        running.join_all().await.into_iter().collect()
    }
}
