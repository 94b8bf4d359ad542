//! What Linux's control groups leave to this process.
//!
//! `sysinfo` pairs the lowest limit with only the process's own group's use, and gives no answer
//! where one level lacks the memory controller.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// The bytes that the process whose `/proc` folder is `process` can still take, if it has a limit.
pub fn spare(process: &Path) -> Option<u64> {
    let groups = read_to_string(process.join("cgroup")).ok()?;
    let mounts = read_to_string(process.join("mountinfo")).ok()?;
    let hierarchies = mounts.lines().filter_map(|mount| own_group(mount, &groups));
    let spare_under = |(top, own): (PathBuf, PathBuf)| {
        own.ancestors().take_while(|group| group.starts_with(&top)).filter_map(spare_in).min()
    };
    hierarchies.filter_map(spare_under).min()
}

/// If `mount` shows the groups that account for memory: where it does, and the process's own folder.
fn own_group(mount: &str, groups: &str) -> Option<(PathBuf, PathBuf)> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let (place, system) = mount.split_once(" - ")?;
    let is_unified = match system.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup2", ..] => true,
        ["cgroup", _, options] if has_memory(options) => false,
        _ => return None,
    };
    let own = groups.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        (if is_unified { controllers.is_empty() } else { has_memory(controllers) }).then_some(path)
    })?;
    let mut fields = place.split(' ').skip(3);
    let (root, top) = (fields.next()?, PathBuf::from(fields.next()?));
    let own = top.join(Path::new(own).strip_prefix(root).ok()?);
    Some((top, own))
}

/// One group's limit, less what it and its descendants hold. The page cache gives way, so is free.
fn spare_in(group: &Path) -> Option<u64> {
    let read = |name| read_to_string(group.join(name)).ok();
    let limit: u64 = read("memory.max").or(read("memory.limit_in_bytes"))?.trim().parse().ok()?;
    let statistics = read("memory.stat").unwrap_or_default();
    let held = statistics.lines().filter_map(|line| match line.split_once(' ')? {
        ("anon" | "shmem" | "total_rss" | "total_shmem", bytes) => bytes.parse::<u64>().ok(),
        _ => None,
    });
    Some(limit.saturating_sub(held.sum()))
}

#[cfg(test)]
mod tests {
    /// The answer for a process in `groups`, with `files` under one mount of this `kind` and `root`.
    fn spare(groups: &str, (kind, root): (&str, &str), files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().join("fs");
        let mounts = format!(
            "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:2 {root} {} rw shared:9 - {kind}\n",
            top.display()
        );
        let own = [("../cgroup", groups), ("../mountinfo", &mounts), ("../memory.max", "1")];
        for (name, text) in files.iter().chain(&own) {
            std::fs::create_dir_all(top.join(name).parent().unwrap()).unwrap();
            std::fs::write(top.join(name), text).unwrap();
        }
        super::spare(folder.path())
    }

    #[test]
    fn the_tightest_ancestor_counts_with_all_that_it_holds() {
        let files = [
            ("jobs/memory.max", "1000\n"),
            ("jobs/memory.stat", "anon 600\nfile 350\nshmem 50\nanon_thp 200\n"),
            ("jobs/ours/memory.max", "800\n"),
            ("jobs/ours/memory.stat", "anon 100\n"),
            ("jobs/ours/step/memory.max", "max\n"),
            ("jobs/other/memory.max", "5\n"),
        ];
        let mount = ("cgroup2 cgroup2 rw", "/");
        assert_eq!(spare("0::/jobs/ours/step/task\n", mount, &files), Some(350));
        assert_eq!(spare("0::/jobs/ours/step\n", mount, &files[2..]), Some(700));
        assert_eq!(spare("0::/\n", mount, &files), None);
    }

    #[test]
    fn the_first_version_is_read_in_a_container_too() {
        let files = [
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("job/memory.limit_in_bytes", "900\n"),
            ("job/memory.stat", "rss 10\ncache 400\ntotal_rss 200\n"),
        ];
        let kind = "cgroup cgroup rw,memory";
        assert_eq!(spare("5:cpu:/\n4:memory:/job\n0::/\n", (kind, "/"), &files), Some(700));
        assert_eq!(spare("4:memory:/box/1/job\n", (kind, "/box/1"), &files), Some(700));
    }
}
