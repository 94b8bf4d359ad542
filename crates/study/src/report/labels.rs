//! Names for groups: as short as they can be, and never the same for two.

use std::collections::{BTreeSet, HashMap};

use toml::{Table, Value};

use super::Group;
use crate::train::MEASUREMENT_SETTINGS;

/// A longer setting, such as a matrix, is shown cut off.
const LONGEST_SETTING: usize = 48;

/// Lengthens the names of `groups` until they differ, and sorts them by environment.
pub fn tell_apart(groups: &mut [Group]) {
    // An environment that has changed keeps its name, but its runs cannot be ranked beside the old.
    lengthen(groups, |group| group.environment.clone(), add_variants);
    let name = |group: &Group| format!("{}\0{}", group.environment, group.label);
    // These follow from other settings by default, so they are named only if nothing else differs.
    let is_spacing = |name: &str| {
        ["log_every", "eval_every"].contains(&name) || MEASUREMENT_SETTINGS.contains(&name)
    };
    lengthen(groups, name, |alike| add_settings(alike, |name| !is_spacing(name)));
    lengthen(groups, name, |alike| add_settings(alike, is_spacing));
    lengthen(groups, name, |alike| {
        for group in alike {
            let folder = group.folder.file_name().unwrap_or_default().to_string_lossy();
            group.label += &format!(" in {folder}");
        }
    });
    lengthen(groups, name, |alike| {
        (1..).zip(alike).for_each(|(number, group)| group.label += &format!(" ({number})"));
    });
    groups.sort_by_cached_key(|group| (group.environment.clone(), group.folder.clone()));
}

/// Calls `add` on each set of several groups that have one `name`.
fn lengthen(groups: &mut [Group], name: impl Fn(&Group) -> String, add: impl Fn(Vec<&mut Group>)) {
    let mut sets = HashMap::<_, Vec<_>>::new();
    groups.iter_mut().for_each(|group| sets.entry(name(group)).or_default().push(group));
    sets.into_values().filter(|alike| alike.len() > 1).for_each(add);
}

fn add_variants(alike: Vec<&mut Group>) {
    if BTreeSet::from_iter(alike.iter().filter_map(|group| group.variant.as_ref())).len() > 1 {
        for group in alike {
            group.environment.extend(group.variant.iter().map(|variant| format!(" ({variant})")));
        }
    }
}

fn add_settings(alike: Vec<&mut Group>, wanted: impl Fn(&str) -> bool) {
    let names = differing(&Vec::from_iter(alike.iter().map(|group| &group.settings)));
    for group in alike {
        for name in names.iter().filter(|name| wanted(name)) {
            let value = group.settings.get(name);
            group.label.extend(value.map(|value| format!(" {name}={}", shown(value))));
        }
    }
}

/// The names of the settings that are not the same in all `configs`.
pub fn differing(configs: &[&Table]) -> Vec<String> {
    let names: BTreeSet<_> = configs.iter().flat_map(|config| config.keys()).collect();
    let differs = |name: &&String| configs.iter().any(|it| it.get(*name) != configs[0].get(*name));
    let is_setting = |name: &&String| *name != "algorithm" && !name.starts_with("environment");
    names.into_iter().filter(differs).filter(is_setting).cloned().collect()
}

pub fn shown(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    match text.char_indices().nth(LONGEST_SETTING) {
        Some((cut, _)) => format!("{}…#{:08x}", &text[..cut], crc32fast::hash(text.as_bytes())),
        None => text,
    }
}
