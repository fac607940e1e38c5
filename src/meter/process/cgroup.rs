//! The memory limit that cgroups put on this process.

use std::fs;
use std::path::Path;

use procfs::process::{MountInfo, Process};
use procfs::{ProcessCGroup, ProcessCGroups};

pub(super) fn memory_limit() -> Option<u64> {
    let process = Process::myself().ok()?;
    tightest_limit(&process.cgroups().ok()?, &process.mountinfo().ok()?.0)
}

/// A limit may be on the process's own cgroup or on any above it, in either version of cgroups.
fn tightest_limit(groups: &ProcessCGroups, mounts: &[MountInfo]) -> Option<u64> {
    let pairs = groups.0.iter().flat_map(|group| mounts.iter().map(move |mount| (group, mount)));
    pairs.filter_map(|(group, mount)| limit_under(group, mount)).min()
}

fn limit_under(group: &ProcessCGroup, mount: &MountInfo) -> Option<u64> {
    let has_memory = group.controllers.iter().any(|controller| controller == "memory");
    let file = match mount.fs_type.as_str() {
        "cgroup2" if group.hierarchy == 0 => "memory.max",
        "cgroup" if has_memory => "memory.limit_in_bytes",
        _ => return None,
    };
    // A container may see only its own part of the tree, as the root of the mount.
    let own = Path::new(&group.pathname).strip_prefix(&mount.root).unwrap_or(Path::new(""));
    let read = |group: &Path| fs::read_to_string(mount.mount_point.join(group).join(file)).ok();
    own.ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use procfs::FromRead;

    use super::*;

    #[test]
    fn the_tightest_limit_on_the_way_to_the_root_holds() {
        let top = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("ci/memory.max", "4000"),
            ("ci/job/memory.max", "max"),
            ("ci/job/step/memory.max", "9000"),
            ("ci/small/memory.max", "1000"),
            ("memory.limit_in_bytes", "8000"),
            ("ci/memory.limit_in_bytes", "2000"),
        ] {
            let file = top.path().join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{limit}\n")).unwrap();
        }
        for (groups, kind, root, expected) in [
            ("0::/ci/job/step", "cgroup2", "/", Some(4000)),
            ("0::/ci/small", "cgroup2", "/", Some(1000)),
            ("0::/free", "cgroup2", "/", None),
            ("0::/pod/ci/small", "cgroup2", "/pod", Some(1000)),
            ("4:memory:/ci/job\n0::/", "cgroup", "/", Some(2000)),
            ("4:memory:/pod\n3:cpu:/pod/ci", "cgroup", "/pod", Some(8000)),
            ("0::/ci", "ext4", "/", None),
        ] {
            let mount = format!("40 36 0:36 {root} {} rw - {kind} none rw", top.path().display());
            let mounts = [MountInfo::from_line(&mount).unwrap()];
            let parsed = ProcessCGroups::from_read(groups.as_bytes()).unwrap();
            assert_eq!(tightest_limit(&parsed, &mounts), expected, "{groups}");
        }
    }
}
