//! One machine of a cluster: a set of namespaces, held by its first process.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Cluster, cgroups};
use crate::process::Run;
use crate::progress::{Hopeless, wait_for};
use crate::{files, system};

/// The control plane, `cp`, or a node: `n1`, `n2` and so on.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub cluster: &'a Cluster,
    /// 0 for the control plane.
    pub number: u8,
}

impl fmt::Display for Machine<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.number {
            0 => write!(formatter, "cp"),
            number => write!(formatter, "n{number}"),
        }
    }
}

impl Machine<'_> {
    pub fn is_node(self) -> bool {
        self.number > 0
    }

    /// A path in the directory that holds this machine's settings and its disk.
    pub fn path(self, name: &str) -> PathBuf {
        self.cluster.path(&self.to_string()).join(name)
    }

    /// The host's way to an absolute path as this machine sees it.
    pub fn within(self, path: &str) -> Result<PathBuf> {
        Ok(format!("/proc/{}/root{path}", self.pid()?).into())
    }

    /// The host's id for the machine's first process.
    pub fn pid(self) -> Result<u32> {
        // The cgroup tells our process from a later one with the same id.
        let cgroup = format!("{}/{self}", self.cluster.place.cgroup_name());
        let ours = |pid: &u32| {
            files::read(format!("/proc/{pid}/cgroup")).is_ok_and(|own| own.contains(&cgroup))
        };
        let pid = files::read(self.path("pid")).ok().and_then(|pid| pid.parse().ok());
        pid.filter(ours).with_context(|| format!("{self} is not running"))
    }

    fn cgroups(self) -> Vec<PathBuf> {
        self.cluster.cgroups.iter().map(|parent| parent.join(self.to_string())).collect()
    }

    /// Starts the machine's first process, and waits until its file systems are in place.
    pub fn power_on(self) -> Result<()> {
        self.cgroups().iter().try_for_each(|cgroup| cgroups::create(cgroup))?;
        let mut boot = self.xtask("boot");
        boot.env_clear().envs(self.environment()).stdin(Stdio::null());
        let mut first = self.logged(&mut boot, "init")?.spawn()?;
        wait_for(&format!("{self} to boot"), || match first.try_wait()? {
            Some(_) => Err(self.ended("init").into()),
            None => self.pid().map(drop),
        })
    }

    /// Kills every process of the machine. Its mounts and its network go with them.
    pub fn power_off(self) -> Result<()> {
        cgroups::destroy(&self.cgroups())?;
        files::remove(self.path("pid"))
    }

    /// Turns this process into the parent of the machine's first.
    pub fn boot(self) -> Result<()> {
        rustix::process::setsid()?;
        self.cgroups().iter().try_for_each(|cgroup| cgroups::join(cgroup))?;
        let error = Command::new("unshare")
            .args(["--cgroup", "--ipc", "--mount", "--net", "--pid", "--uts", "--kill-child"])
            .args(["xtask", "cluster", "init", &self.to_string()])
            .exec();
        Err(error).context("cannot start unshare")
    }

    /// Turns this process into `command`, running on the machine.
    pub fn exec(self, command: &[OsString]) -> Result<()> {
        let pid = self.pid()?.to_string();
        self.cgroups().iter().try_for_each(|cgroup| cgroups::join(cgroup))?;
        let error = Command::new("nsenter")
            .args(["--target", &pid, "--cgroup", "--ipc", "--mount", "--net", "--pid", "--uts"])
            .arg("--")
            .args(command)
            .envs(self.environment())
            .env("KUBECONFIG", self.cluster.control_plane().path("admin.kubeconfig"))
            .exec();
        Err(error).context("cannot start nsenter")
    }

    /// A command that runs on the machine.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.xtask("exec");
        command.arg("--").arg(program).env_clear().envs(self.environment());
        command
    }

    /// A command that has the machine's network, and the host's processes and files.
    pub fn on_network(self, program: &str) -> Result<Command> {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.pid()?.to_string(), "--net", program]);
        command.envs(self.environment());
        Ok(command)
    }

    /// Starts a daemon, which outlives this process.
    pub fn spawn(self, name: &str, words: &[String], input: Stdio) -> Result<()> {
        const RECORD_PID: &str = r#"echo $$ >"$0"; exec "$@""#;
        let pid_file = format!("/run/{name}.pid");
        files::remove(self.within(&pid_file)?)?;
        let mut command = self.command("setsid");
        command.args(["--fork", "sh", "-c", RECORD_PID, &pid_file]).args(words).stdin(input);
        self.logged(&mut command, name)?.run()?;
        wait_for(&format!("{name} to start on {self}"), || self.recorded_pid(name).map(drop))
    }

    /// Kills a daemon, if it runs, and waits until it is gone.
    pub fn kill(self, name: &str) -> Result<()> {
        let Some(pid) = self.daemon(name) else { return Ok(()) };
        self.command("sh").args(["-c", &format!("kill -KILL {pid}")]).read()?;
        wait_for(&format!("{name} to end on {self}"), || {
            ensure!(self.daemon(name).is_none(), "it is still running");
            Ok(())
        })
    }

    /// The machine's id for a daemon that is running.
    pub fn daemon(self, name: &str) -> Option<u32> {
        let pid = self.recorded_pid(name).ok()?;
        self.within(&format!("/proc/{pid}")).ok()?.exists().then_some(pid)
    }

    fn recorded_pid(self, name: &str) -> Result<u32> {
        Ok(files::read(self.within(&format!("/run/{name}.pid"))?)?.trim().parse()?)
    }

    /// Waits until `ready` succeeds, for as long as the daemon runs.
    pub fn wait_for_daemon<T>(self, name: &str, mut ready: impl FnMut() -> Result<T>) -> Result<T> {
        wait_for(&format!("{name} on {self}"), || match self.daemon(name) {
            Some(_) => ready(),
            None => Err(self.ended(name).into()),
        })
    }

    fn ended(self, name: &str) -> Hopeless {
        let log = files::read(self.log(name)).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(5)..].join("\n");
        Hopeless(format!(
            "{name} ended on {self}. {} closes with:\n{last}",
            self.log(name).display()
        ))
    }

    fn log(self, name: &str) -> PathBuf {
        self.cluster.path("log").join(format!("{self}-{name}.log"))
    }

    fn logged<'c>(self, command: &'c mut Command, name: &str) -> Result<&'c mut Command> {
        let log = File::options().create(true).append(true).open(self.log(name))?;
        Ok(command.stdout(log.try_clone()?).stderr(log))
    }

    fn xtask(self, verb: &str) -> Command {
        let mut command = Command::new(self.cluster.bin("xtask"));
        command.args(["cluster", verb, &self.to_string()]);
        command
    }

    fn environment(self) -> [(&'static str, OsString); 4] {
        let [bin, sbin] = ["bin", "sbin"].map(|name| self.cluster.path(name));
        [
            ("PATH", format!("{}:{}:{}", bin.display(), sbin.display(), system::PATH).into()),
            ("KERF_CLUSTER", self.cluster.place.directory().into()),
            // Old kubelets would look for cloud credentials, though they have no route to any.
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("KUBECACHEDIR", self.cluster.path("home/kubectl").into()),
        ]
    }
}
