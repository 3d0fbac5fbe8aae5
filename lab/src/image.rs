//! Building the Dockerfile with buildah, and starting its result as a container runtime would.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, ptr};

use crate::http::items;
use crate::network::checked;
use crate::objects::text;
use crate::process::{Scratch, end_with_parent};
use crate::{Run, repository};

/// undangle's image, unpacked.
pub struct Image {
    /// The user and the group that it runs as.
    pub user: (u32, u32),
    entrypoint: PathBuf,
    scratch: Scratch,
}

impl Image {
    /// Only for root: buildah cannot run a step within the user namespace that anyone else is in.
    pub fn can_be_built() -> bool {
        // SAFETY: no pointers.
        unsafe { libc::geteuid() == 0 }
    }

    /// Builds the Dockerfile in the profile of `binary`, an undangle that cargo has built.
    ///
    /// No image is pulled: the builder is an empty image with this machine's toolchain mounted.
    /// It sees a copy-on-write view of the folder of `binary`, and so builds no dependency again.
    pub fn build(binary: impl AsRef<Path>) -> Self {
        assert!(Self::can_be_built(), "only root can build the image in the lab");
        let built = binary.as_ref().parent().expect("a binary in a folder");
        let folder = built.file_name().expect("a profile's folder").display();
        let profile = folder.to_string().replace("debug", "dev");
        let sysroot = Command::new("rustc").arg("--print=sysroot").run().success();
        let sysroot = sysroot.stdout.trim();
        let cargo_home = env::var("CARGO_HOME").expect("cargo runs this, and sets CARGO_HOME");

        let scratch = Scratch::new();
        let buildah = |args: &[&str]| {
            let mut command = Command::new("buildah");
            end_with_parent(&mut command);
            command.current_dir(scratch.path()).env("TMPDIR", scratch.path());
            command.env("BUILDAH_ISOLATION", "chroot");
            command.args(["--storage-driver=vfs", "--root=images", "--runroot=run"]);
            command.args(args);
            command
        };

        let mut builder = format!(
            "FROM scratch\nWORKDIR /tmp\nENV PATH={sysroot}/bin:/usr/bin:/bin \
             CARGO_HOME={cargo_home} CARGO_NET_OFFLINE=true"
        );
        // It is part of cargo's fingerprint of a build.
        if let Ok(incremental) = env::var("CARGO_INCREMENTAL") {
            builder += &format!(" CARGO_INCREMENTAL={incremental}");
        }
        buildah(&["build", "--tag=builder", "--file=-"]).run_with(builder).success();

        let system = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives"];
        let mounts = system.into_iter().chain([sysroot, &cargo_home]);
        let mounts = mounts.filter(|path| Path::new(path).exists());
        buildah(&["build", "--tag=undangle", "--pull=never", "--output=root"])
            .arg("--build-arg=BUILDER=localhost/builder")
            .arg(format!("--build-arg=PROFILE={profile}"))
            .args(mounts.map(|path| format!("--volume={path}:{path}:ro")))
            .arg(format!("--volume={}:/src/target/{folder}:O", built.display()))
            .arg(repository(""))
            .run()
            .success();

        let image = buildah(&["inspect", "--type=image", "undangle"]).run().success().json();
        let config = &image["OCIv1"]["config"];
        let [entrypoint] = items(&config["Entrypoint"]) else {
            panic!("the lab runs an entrypoint of one word, not that of {config}");
        };
        let user = config["User"].as_str().unwrap_or("0:0");
        let (user, group) = user.split_once(':').expect("USER is UID:GID");
        Self {
            user: (user.parse().expect("a UID"), group.parse().expect("a GID")),
            entrypoint: text(entrypoint).into(),
            scratch,
        }
    }

    /// The folder that holds the image's files.
    pub fn root(&self) -> PathBuf {
        self.scratch.path().join("root")
    }

    /// Where the entrypoint is, seen from outside.
    pub fn binary(&self) -> PathBuf {
        self.root().join(self.entrypoint.strip_prefix("/").expect("an absolute entrypoint"))
    }

    pub(crate) fn entrypoint(&self) -> &Path {
        &self.entrypoint
    }

    /// Confines a command to a copy of the image's files at `root`, as the image's user.
    pub(crate) fn confine(&self, command: &mut Command, root: &Path) {
        fs::create_dir_all(root).expect("make a container's folder");
        Command::new("cp").arg("-RT").args([&self.root(), root]).run().success();
        let root = CString::new(root.as_os_str().as_bytes()).expect("a path");
        let (user, group) = self.user;
        // SAFETY: the closure makes only system calls, with strings that it owns.
        unsafe {
            command.pre_exec(move || {
                checked(libc::chroot(root.as_ptr()))?;
                checked(libc::chdir(c"/".as_ptr()))?;
                checked(libc::setgroups(0, ptr::null()))?;
                checked(libc::setgid(group))?;
                checked(libc::setuid(user))?;
                Ok(())
            });
        }
        // A change of user clears that setting.
        end_with_parent(command);
    }
}
