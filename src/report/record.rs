//! How a finding is laid out in JSON, where all of its fields are in one flat object.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::stacks::Stack;
use super::{
    Accumulation, Allowed, Cure, Exhaustion, Finding, Kind, Part, Reachability, Retention, Written,
};
use crate::readings::Metered;

/// A fault, with the minimal trace that shows it.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Finding"))]
pub(crate) struct FindingRecord {
    #[cfg_attr(test, schemars(with = "Kind"))]
    kind: Named<Kind>,
    #[serde(flatten)]
    #[cfg_attr(test, schemars(skip))]
    growth: Option<GrowthRecord>,
    #[serde(flatten)]
    retention: Option<Retention>,
    #[serde(flatten)]
    exhaustion: Option<Exhaustion>,
    /// The settings that were tried on the trace, and helped.
    #[serde(default)]
    cures: Vec<Cure>,
    /// For a crash, hang, panic or exhaustion: where, and what was said. For retained memory: how much.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    /// A finding has one `stack`: that of its growth, or else this one, of its crash.
    #[serde(flatten)]
    #[cfg_attr(test, schemars(with = "Stack"))]
    crash: Option<Stack>,
    /// The operations in the trace, without `drop`.
    #[serde(default)]
    calls: usize,
    #[serde(default)]
    trace: String,
    /// The calls in the trace that it was found with.
    #[serde(default)]
    shrunk_from: usize,
    /// Whether shrinking ran out of time, so that the trace may not be minimal.
    #[serde(default)]
    shrinking_was_cut: bool,
    /// From the start of the check until it was shrunk and explained.
    #[serde(default)]
    seconds: f64,
    /// The path of the saved trace.
    saved: Option<String>,
    /// The folder of a program that shows it.
    repro: Option<String>,
    allowance: Option<Allowed>,
    /// The same for one fault in any model and shard, with one build of the runtime.
    #[serde(default)]
    signature: String,
    #[serde(flatten)]
    written: Written,
}

/// What a leak or growth has beyond the fields of every finding.
#[derive(Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename = "Growth"))]
pub(crate) struct GrowthRecord {
    #[serde(flatten)]
    accumulation: Accumulation,
    /// For lost memory, the share of `per_lap` that only lost blocks point to.
    indirect_per_lap: Option<f64>,
}

/// A variant of an enum, or the name of one that a later release has added.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a name")]
enum Named<T> {
    Known(T),
    Later(String),
}

impl From<Finding> for FindingRecord {
    fn from(finding: Finding) -> Self {
        Self {
            kind: finding.later_kind.map_or(Named::Known(finding.kind), Named::Later),
            crash: finding.growth.is_none().then(|| Stack::of(&finding.own_stack)),
            growth: finding.growth.map(|growth| GrowthRecord {
                indirect_per_lap: growth.direct_per_lap.map(|direct| growth.per_lap - direct),
                accumulation: growth,
            }),
            retention: finding.retention,
            exhaustion: finding.exhaustion,
            cures: finding.cures,
            message: finding.message,
            calls: finding.calls,
            trace: finding.trace,
            shrunk_from: finding.shrunk_from,
            shrinking_was_cut: finding.shrinking_was_cut,
            seconds: finding.seconds,
            saved: finding.saved,
            repro: finding.repro,
            allowance: finding.allowance,
            signature: finding.signature,
            written: finding.written,
        }
    }
}

impl From<FindingRecord> for Finding {
    fn from(record: FindingRecord) -> Self {
        let growth = record.growth.map(|growth| with_share(growth.accumulation));
        let (kind, later_kind) = match record.kind {
            Named::Known(kind) => (kind, None),
            Named::Later(name) if growth.is_some() => (Kind::Growth, Some(name)),
            Named::Later(name) => (Kind::Crash, Some(name)),
        };
        let crash = record.crash.filter(|_| growth.is_none());
        Self {
            kind,
            later_kind,
            growth,
            retention: record.retention,
            exhaustion: record.exhaustion,
            cures: record.cures,
            message: record.message,
            own_stack: crash.map(Stack::into_frames).unwrap_or_default(),
            calls: record.calls,
            trace: record.trace,
            shrunk_from: record.shrunk_from,
            shrinking_was_cut: record.shrinking_was_cut,
            seconds: record.seconds,
            saved: record.saved,
            repro: record.repro,
            allowance: record.allowance,
            signature: record.signature,
            written: record.written,
        }
    }
}

/// Reports of release 0.1 do not give the first site's share. It is what the other sites leave.
fn with_share(mut growth: Accumulation) -> Accumulation {
    if growth.head.resource == Metered::default() {
        let others = |figure: fn(&Part) -> f64| -> f64 {
            growth.parts.iter().filter(|part| part.resource == growth.resource).map(figure).sum()
        };
        let (amount, blocks) = (others(|part| part.per_lap), others(|part| part.blocks_per_lap));
        growth.head.resource.clone_from(&growth.resource);
        growth.head.per_lap = (growth.per_lap - amount).max(0.0);
        growth.head.blocks_per_lap = (growth.blocks_per_lap - blocks).max(0.0);
    }
    growth
}

pub(super) fn unknown() -> Reachability {
    Reachability::Unknown
}

pub(super) fn reachability<'de, D: Deserializer<'de>>(from: D) -> Result<Reachability, D::Error> {
    Ok(match Named::deserialize(from)? {
        Named::Known(reachability) => reachability,
        Named::Later(_) => Reachability::Unknown,
    })
}

/// Bytes as one string, with two digits for each.
pub(super) mod hexadecimal {
    use super::*;

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
    }

    /// The bytes are only a sample, so one that is damaged ends it, and is no error.
    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        let byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        Ok(String::deserialize(from)?.as_bytes().chunks(2).map_while(byte).collect())
    }
}

/// Pairs of a name and a figure as one object, in their order.
pub(super) mod by_name {
    use std::fmt;

    use serde::de::{MapAccess, Visitor};

    use super::*;

    pub fn serialize<S: Serializer, K: Serialize>(
        pairs: &[(K, f64)],
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_map(pairs.iter().map(|(name, figure)| (name, figure)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, K: From<String>>(
        from: D,
    ) -> Result<Vec<(K, f64)>, D::Error> {
        let pairs = from.deserialize_map(InOrder)?;
        Ok(pairs.into_iter().map(|(name, figure)| (name.into(), figure)).collect())
    }

    type Pairs = Vec<(String, f64)>;

    struct InOrder;

    impl<'de> Visitor<'de> for InOrder {
        type Value = Pairs;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object of numbers")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Pairs, A::Error> {
            std::iter::from_fn(|| object.next_entry().transpose()).collect()
        }
    }
}
