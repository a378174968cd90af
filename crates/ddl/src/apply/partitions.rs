//! Adds, drops and replaces partitions.

use std::collections::HashSet;

use model::details::{Partition, Partitioning};

use crate::syntax::PartitionChange;

/// Returns `None` if the change does not fit the partitioning.
pub fn apply(partitioning: &mut Option<Partitioning>, change: &PartitionChange) -> Option<()> {
    match change {
        PartitionChange::Replace(new) => partitioning.clone_from(new),
        PartitionChange::Grow(added) => resize(partitioning.as_mut()?, i64::from(*added))?,
        PartitionChange::Shrink(removed) => resize(partitioning.as_mut()?, -i64::from(*removed))?,
        PartitionChange::Add(new) => {
            let partitions = listed(partitioning.as_mut()?);
            // Only `IF NOT EXISTS` lets a statement repeat a name.
            let taken = folded(partitions.iter().map(|partition| &partition.name));
            partitions.extend(new.iter().filter(|partition| !taken.contains(&partition.name.to_lowercase())).cloned());
        }
        PartitionChange::Reorganize { old, new } => {
            let partitions = listed(partitioning.as_mut()?);
            let old = folded(old.iter());
            let is_old = |partition: &Partition| old.contains(&partition.name.to_lowercase());
            let Some(first) = partitions.iter().position(is_old) else { return new.is_empty().then_some(()) };
            partitions.retain(|partition| !is_old(partition));
            partitions.splice(first..first, new.iter().cloned());
        }
    }
    Some(())
}

fn folded<'a>(names: impl Iterator<Item = &'a String>) -> HashSet<String> {
    names.map(|name| name.to_lowercase()).collect()
}

/// The server calls the partitions that a statement does not name `p0`, `p1` and so on.
fn unnamed(number: usize) -> Partition {
    Partition { name: format!("p{number}"), definition: String::new() }
}

/// Lists the partitions by name, if so far they were only counted.
fn listed(partitioning: &mut Partitioning) -> &mut Vec<Partition> {
    if partitioning.partitions.is_empty() {
        let count = partitioning.count.take().unwrap_or(1);
        partitioning.partitions = (0..count as usize).map(unnamed).collect();
    }
    &mut partitioning.partitions
}

/// Adds partitions at the end, or takes them from there.
fn resize(partitioning: &mut Partitioning, change: i64) -> Option<()> {
    let partitions = &mut partitioning.partitions;
    if partitions.is_empty() {
        partitioning.count = Some(u32::try_from(i64::from(partitioning.count.unwrap_or(1)) + change).ok()?);
        return Some(());
    }
    let count = usize::try_from(partitions.len() as i64 + change).ok()?;
    partitions.truncate(count);
    partitions.extend((partitions.len()..count).map(unnamed));
    Some(())
}
