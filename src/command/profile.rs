//! `leakproof profile`.

use std::path::{Path, PathBuf};

use super::arguments::{ModelOptions, ProfileOptions};
use super::output::{Output, Render};
use super::runtimes::Task;
use super::{BAD_INPUT, progress};
use crate::inference::{Model, Runtime};
use crate::render::profile_html;
use crate::settings::Invocation;
use crate::{Check, Profile, text_file};

impl Task for &ProfileOptions {
    type Output = Profile;

    fn run<R: Runtime>(self, model: Model<R>) -> Profile {
        let mut check = Check::new().as_command(Invocation::default());
        check = self.time.into_iter().fold(check, Check::time);
        check = self.stacks.into_iter().fold(check, Check::top_stacks);
        check = self.along.as_deref().into_iter().fold(check, Check::along);
        progress::shown(check, |check| check.profile_model(model))
    }
}

pub fn run(
    path: Option<&Path>,
    model: &ModelOptions,
    options: &ProfileOptions,
) -> Result<u8, String> {
    let ProfileOptions { json, save, html, .. } = options;
    let files: [(_, Render<Profile>); 3] = [
        (json, Profile::to_json),
        (save, Profile::to_json),
        (html, |profile| profile_html(&profile.record())),
    ];
    let output = Output::new(
        files.into_iter().filter_map(|(path, render)| Some((path.clone()?, render))).collect(),
        path.map(PathBuf::from).as_ref().as_slice(),
    )?;
    let baseline = options.baseline.as_deref().map(read_baseline).transpose()?;
    let profile = model.with_model(path, options)?;
    if profile.error().is_some() {
        eprintln!("{profile}");
        return Ok(BAD_INPUT);
    }
    output.say(&format!("{profile}\n"));
    let comparison = baseline.map(|baseline| profile.compare(&baseline));
    comparison.iter().for_each(|comparison| output.say(&format!("\n{comparison}\n")));
    output.finish(&profile)?;
    Ok(comparison.is_some_and(|comparison| comparison.has_risen()).into())
}

fn read_baseline(path: &Path) -> Result<Profile, String> {
    let read =
        text_file::read(path).and_then(|text| Profile::from_json(&text).map_err(|e| e.to_string()));
    read.map_err(|why| format!("the baseline {} cannot be read: {why}", path.display()))
}
