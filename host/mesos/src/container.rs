//! What a `ContainerInfo` asks for, whichever of Mesos's two forms it has.

use crate::Unsupported;
use crate::task::refuse;
use crate::v1::container_info::docker_info::Network;
use crate::v1::network_info::PortMapping;
use crate::v1::volume::source::{self, sandbox_path};
use crate::v1::{self, container_info, image, mount_propagation, secret};

/// The most volumes, and the most port mappings, of one container.
pub const MAX_VOLUMES: usize = 100;

/// The image that a container runs from.
pub struct ImageChoice<'a> {
    /// As Docker writes it, such as `debian:12`.
    pub name: &'a str,
    /// Whether to ask the registry even if the agent has an image of this name.
    pub must_pull: bool,
    /// A Docker `config.json`.
    pub login: Option<&'a [u8]>,
}

/// What a container's volume shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeSource<'a> {
    /// An absolute path on the agent's machine.
    Host(&'a str),
    /// A directory in the container's own sandbox.
    Sandbox(&'a str),
    /// A directory in the sandbox of its group's executor.
    ParentSandbox(&'a str),
}

impl v1::ContainerInfo {
    /// Whether Docker's rules say what its command line is.
    pub fn is_docker(&self) -> bool {
        self.r#type() == container_info::Type::Docker
    }

    /// Its image, if it names one.
    pub fn image(&self) -> Option<ImageChoice<'_>> {
        if let Some(docker) = &self.docker {
            let must_pull = docker.force_pull_image();
            return Some(ImageChoice { name: &docker.image, must_pull, login: None });
        }
        let image = self.mesos.as_ref()?.image.as_ref()?;
        let docker = image.docker.as_ref()?;
        let login = docker.config.as_ref().and_then(|it| Some(&*it.value.as_ref()?.data));
        Some(ImageChoice { name: &docker.name, must_pull: !image.cached(), login })
    }

    /// Whether it needs a view of the file system that differs from the host's.
    pub fn has_mounts(&self) -> bool {
        self.image().is_some() || !self.volumes.is_empty()
    }

    /// Those of both forms.
    pub fn port_mappings(&self) -> impl Iterator<Item = &PortMapping> {
        let docker = self.docker.iter().flat_map(|docker| &docker.port_mappings);
        docker.chain(self.network_infos.iter().flat_map(|network| &network.port_mappings))
    }

    /// A copy for the cluster's state, without a registry's login.
    pub fn shown(&self) -> Self {
        let mut shown = self.clone();
        let image = shown.mesos.as_mut().and_then(|it| it.image.as_mut()?.docker.as_mut());
        image.into_iter().for_each(|docker| (docker.config, docker.credential) = (None, None));
        shown
    }

    pub(crate) fn check_supported(&self) -> Result<(), Unsupported> {
        if let Some(docker) = &self.docker {
            let has_network = matches!(docker.network(), Network::None | Network::User);
            refuse(has_network, "container networks ('container.docker.network')")?;
            refuse(
                !docker.parameters.is_empty(),
                "Docker's options ('container.docker.parameters')",
            )?;
            refuse(
                docker.volume_driver.is_some(),
                "volume drivers ('container.docker.volume_driver')",
            )?;
        }
        if let Some(image) = self.mesos.as_ref().and_then(|mesos| mesos.image.as_ref()) {
            refuse(image.r#type() != image::Type::Docker, "Appc images ('container.mesos.image')")?;
            let docker = image.docker.as_ref();
            let has_credential = docker.is_some_and(|it| it.credential.is_some());
            refuse(has_credential, "'image.docker.credential': give the login as 'config'")?;
            let config = docker.and_then(|it| it.config.as_ref());
            let by_reference = config.is_some_and(|it| it.r#type() != secret::Type::Value);
            refuse(by_reference, "secrets by reference ('image.docker.config')")?;
        }
        self.volumes.iter().try_for_each(|volume| volume.source().map(drop))?;
        let network = self.network_infos.iter().any(|network| network.name.is_some());
        refuse(network, "container networks ('container.network_infos.name')")?;
        let is_tcp =
            |it: &PortMapping| it.protocol.is_none() || it.protocol().eq_ignore_ascii_case("tcp");
        let is_mapped =
            self.port_mappings().any(|it| it.host_port != it.container_port && !is_tcp(it));
        refuse(is_mapped, "mapping a UDP port to another ('port_mappings')")?;
        let is_named = self.hostname.is_some() && self.image().is_none();
        refuse(is_named, "a host name without an image ('container.hostname')")?;
        let isolation = self.linux_info.map(|it| v1::LinuxInfo { share_cgroups: None, ..it });
        refuse(
            isolation.is_some_and(|it| it != v1::LinuxInfo::default()),
            "any Linux isolation but 'share_cgroups' ('container.linux_info')",
        )?;
        refuse(self.rlimit_info.is_some(), "process limits ('container.rlimit_info')")?;
        refuse(self.tty_info.is_some(), "terminals ('container.tty_info')")
    }

    /// Says what is wrong with it. `resources` are those of its task or executor.
    pub fn check_valid(&self, resources: &[v1::Resource]) -> Result<(), String> {
        let mesos_image = self.mesos.as_ref().and_then(|mesos| mesos.image.as_ref());
        if self.is_docker() != self.docker.is_some() || self.is_docker() && mesos_image.is_some() {
            return Err("'docker' must be set for the type DOCKER, and for no other".into());
        } else if mesos_image.is_some_and(|image| image.docker.is_none()) {
            return Err("'mesos.image.docker' must be set".into());
        } else if self.volumes.len().max(self.port_mappings().count()) > MAX_VOLUMES {
            return Err(format!("it may have {MAX_VOLUMES} volumes and as many port mappings"));
        }
        if let Some(ImageChoice { name, .. }) = self.image() {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c);
            if !(1..=512).contains(&name.len()) || !name.chars().all(is_allowed) {
                return Err(format!("{name:.100?} is not the name of an image, such as debian:12"));
            }
        }
        let ports = resources.iter().filter(|it| it.name == "ports").flat_map(|it| &it.ranges);
        let held = Vec::from_iter(ports.flat_map(|all| &all.range));
        for PortMapping { host_port, container_port, .. } in self.port_mappings() {
            if !held.iter().any(|it| (it.begin..=it.end).contains(&u64::from(*host_port))) {
                return Err(format!("the host port {host_port} is not among its resources"));
            } else if *host_port.max(container_port) > u32::from(u16::MAX) {
                return Err(format!("{} is no port", host_port.max(container_port)));
            }
        }
        Ok(())
    }
}

impl v1::Volume {
    /// Where a container's volume comes from.
    pub fn source(&self) -> Result<VolumeSource<'_>, Unsupported> {
        let other =
            Unsupported("volumes but paths of the host or the sandbox ('container.volumes')");
        match (&self.host_path, &self.source, &self.image) {
            (Some(path), None, None) if path.starts_with('/') => Ok(VolumeSource::Host(path)),
            (Some(path), None, None) => Ok(VolumeSource::Sandbox(path)),
            (None, Some(it), None) => match (it.r#type(), &it.host_path, &it.sandbox_path) {
                (source::Type::HostPath, Some(host), _) => {
                    let mode = host.mount_propagation.map(|it| it.mode());
                    let is_shared = mode == Some(mount_propagation::Mode::Bidirectional);
                    refuse(is_shared, "mounts that reach the host ('mount_propagation')")?;
                    Ok(VolumeSource::Host(&host.path))
                }
                (source::Type::SandboxPath, _, Some(within)) => Ok(match within.r#type() {
                    sandbox_path::Type::Parent => VolumeSource::ParentSandbox(&within.path),
                    _ => VolumeSource::Sandbox(&within.path),
                }),
                _ => Err(other),
            },
            _ => Err(other),
        }
    }
}
