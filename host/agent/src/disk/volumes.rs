//! Persistent volumes: directories that are linked into the sandboxes of the tasks that use them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::{Uid, User};
use proffer_mesos::v1::{FrameworkInfo, Resource};

use super::{Sandbox, WorkDir};
use crate::Error;

impl WorkDir {
    /// Makes the volumes that `after` has, and deletes those that only `before` had.
    pub fn sync_volumes(&self, before: &[Resource], after: &[Resource]) -> Result<(), Error> {
        let [before, after] = [before, after].map(|total| {
            BTreeSet::from_iter(total.iter().filter_map(|resource| self.volume_path(resource)))
        });
        // A new volume starts empty, even if a crash cut short the end of one with its name.
        for path in before.symmetric_difference(&after) {
            self.discard(path).map_err(Error::at(path))?;
        }
        after.iter().try_for_each(|path| fs::create_dir_all(path).map_err(Error::at(path)))
    }

    /// Fails if [`Self::mount`] would hand a local user a volume that another has used.
    pub fn check_volumes<'a>(
        &self,
        resources: impl IntoIterator<Item = &'a Resource>,
        owner: Option<&User>,
        framework: &FrameworkInfo,
    ) -> io::Result<()> {
        let is_confined = framework.local_owner.as_ref().is_some_and(|it| !it.is_root());
        let Some(User { name, uid, .. }) = owner.filter(|_| is_confined) else { return Ok(()) };
        for resource in resources {
            let Some(path) = self.volume_path(resource).filter(|it| it.is_dir()) else { continue };
            let holder = Uid::from_raw(path.metadata()?.uid());
            let is_harmless = match fs::read_dir(&path)?.next() {
                None => holder == Uid::effective(),
                Some(_) => resource.shared.is_some(),
            };
            if holder != *uid && !is_harmless {
                return Err(io::Error::other(format!(
                    "the volume {path:?} belongs to another user than {name:?}: \
                     take a new one, or have root chown it"
                )));
            }
        }
        Ok(())
    }

    /// Links the volumes among `resources` into a sandbox.
    pub fn mount(
        &self,
        sandbox: &Sandbox,
        resources: &[Resource],
        owner: Option<&User>,
    ) -> io::Result<()> {
        for resource in resources {
            let Some(id) = resource.volume_id() else { continue };
            let missing = || io::Error::other(format!("this agent has no volume {id:?}"));
            let path =
                self.volume_path(resource).filter(|path| path.is_dir()).ok_or_else(missing)?;
            let volume = resource.disk.as_ref().and_then(|disk| disk.volume.as_ref());
            let Some(volume) = volume else { continue };
            sandbox.symlink(Path::new(&volume.container_path), &path, owner)?;
            if resource.shared.is_none() {
                let closed_to_others = path.metadata()?.mode() & !0o007;
                fs::set_permissions(&path, PermissionsExt::from_mode(closed_to_others))?;
            }
            // A shared volume stays with the user who first wrote to it.
            if resource.shared.is_none() || fs::read_dir(&path)?.next().is_none() {
                Sandbox::from(File::open(&path)?).give_to(owner)?;
            }
        }
        Ok(())
    }

    pub fn volume_path(&self, resource: &Resource) -> Option<PathBuf> {
        Some(self.root.join(crate::state::volume_path(resource)?))
    }
}
