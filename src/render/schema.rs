//! Derives `docs/report.schema.json` from the types that the JSON report is written from.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::json_results::File;
use crate::report::{FindingRecord, GrowthRecord};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/report.schema.json");

/// Fields that earlier reports of format 1 lack. They are always written, but are not required.
#[rustfmt::skip]
const ADDED: [(&str, &[&str]); 12] = [
    ("", &["groups", "shard"]),
    ("/$defs/Result", &["suspects", "is_model", "replay_flags", "runtime", "repeat", "soak", "text", "memory"]),
    ("/$defs/Finding", &[
        "stack", "frames", "shrinking_was_cut", "seconds", "replay", "headline", "signature", "text",
        "cures",
    ]),
    ("/$defs/Growth", &["frames", "share", "last_holder", "routes", "curve", "values", "time_seen", "ran_out_of_sizes", "outliving_per_lap", "objects", "reference_leak", "reserved", "ran_out_of_memory"]),
    ("/$defs/Part", &["frames"]),
    ("/$defs/Holder", &["expression"]),
    ("/$defs/Link", &["place"]),
    ("/$defs/Note", &["peak_lap", "laps", "ran_out", "trace", "per_lap", "is_bounded_by_time", "shapes", "cures"]),
    ("/$defs/Memory", &["cut_short", "varies", "reloads"]),
    ("/$defs/Cure", &["excludes"]),
    ("/$defs/Soak", &["cures"]),
    ("/$defs/Coverage", &["reached", "sizes_tried", "held", "curve"]),
];

fn derive() -> Value {
    let mut generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    generator.subschema_for::<FindingRecord>();
    let growth = generator.subschema_for::<GrowthRecord>();
    let mut schema = generator.into_root_schema_for::<File<'_>>().to_value();

    let finding = &mut schema["$defs"]["Finding"];
    finding["if"] = json!({"properties": {"kind": {"enum": ["leak", "growth"]}}});
    finding["then"] = growth.to_value();
    finding["else"] =
        json!({"required": ["message"], "properties": {"message": {"type": "string"}}});
    // A plain list of names lets a validator say which names it had expected.
    for name in ["Kind", "Outcome", "Reachability"] {
        let definition = schema["$defs"][name].as_object_mut().unwrap();
        let variants = definition.remove("oneOf").unwrap();
        let names = variants.as_array().unwrap().iter().map(|variant| variant["const"].clone());
        definition.insert("enum".into(), names.collect());
    }
    for (object, added) in ADDED {
        let required = schema.pointer_mut(&format!("{object}/required")).expect(object);
        required.as_array_mut().unwrap().retain(|name| added.iter().all(|added| name != added));
    }
    schema
}

#[test]
fn the_published_schema_is_current() {
    let derived = format!("{:#}\n", derive());
    if std::env::var_os("UPDATE_SCHEMA").is_some_and(|value| !value.is_empty()) {
        std::fs::write(PATH, &derived).unwrap();
    }
    assert!(
        std::fs::read_to_string(PATH).unwrap() == derived,
        "docs/report.schema.json is out of date: run `UPDATE_SCHEMA=1 cargo test --lib published_schema`"
    );
}
