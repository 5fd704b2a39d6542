//! Whether the node can take new GPU pods.

use std::fmt;

use kerf_api::gpu_node::RIVAL_PLUGIN;

use crate::plugin::Rival;

/// The node's state, by the first link that is broken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    Stopping,
    NoDriver(String),
    DriverFault(String),
    Rival(Rival),
    Kubelet(String),
    /// The agent cannot keep its files.
    Storage(String),
}

impl Readiness {
    /// The reason in the `Ready` condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Ready => "Serving",
            Self::Stopping => "AgentStopping",
            Self::NoDriver(_) => "NoDriver",
            Self::DriverFault(_) => "DriverFault",
            Self::Rival(_) => RIVAL_PLUGIN,
            Self::Kubelet(_) => "KubeletFault",
            Self::Storage(_) => "StorageFault",
        }
    }
}

impl fmt::Display for Readiness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => {
                f.write_str("the driver answers, and the kubelet has the agent's devices")
            }
            Self::Stopping => {
                f.write_str("the agent is stopping; the node takes GPU pods again when it is back")
            }
            Self::Rival(rival) => rival.fmt(f),
            Self::NoDriver(why)
            | Self::DriverFault(why)
            | Self::Kubelet(why)
            | Self::Storage(why) => f.write_str(why),
        }
    }
}
