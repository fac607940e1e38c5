//! `leakproof profile`.

use std::path::Path;

use leakproof::inference::{Model, Tract};
use leakproof::{__private, Profile};

use crate::arguments::ProfileOptions;
use crate::output::Output;
use crate::{BAD_INPUT, progress};

pub fn run(model: Model<Tract>, options: &ProfileOptions) -> Result<u8, String> {
    let (output, saved) =
        (Output::new(options.json.as_deref())?, Output::new(options.save.as_deref())?);
    let baseline = options.baseline.as_deref().map(read_baseline).transpose()?;
    let profile = progress::shown(options.to_check(), |check| check.profile_model(model));
    if profile.error().is_some() {
        eprintln!("{profile}");
        return Ok(BAD_INPUT);
    }
    output.say(&format!("{profile}\n"));
    let comparison = baseline.map(|baseline| profile.compare(&baseline));
    comparison.iter().for_each(|comparison| output.say(&format!("\n{comparison}\n")));
    output.finish(&profile.to_json())?;
    saved.finish(&profile.to_json())?;
    Ok(comparison.is_some_and(|comparison| comparison.has_risen()).into())
}

fn read_baseline(path: &Path) -> Result<Profile, String> {
    let read = __private::read_text(path)
        .and_then(|text| Profile::from_json(&text).map_err(|e| e.to_string()));
    read.map_err(|why| format!("the baseline {} cannot be read: {why}", path.display()))
}
