//! `leakproof profile`.

use std::ffi::OsString;
use std::path::Path;

use super::arguments::{ModelOptions, ProfileOptions};
use super::destination::Destination;
use super::output::Output;
use super::runtimes::Task;
use super::{BAD_INPUT, progress, server};
use crate::check::Invocation;
use crate::models::{Model, Runtime};
use crate::render::{Renderer, is_profile_page, profile_html};
use crate::{Check, Profile, text_file};

pub const JSON: Renderer<Profile> = Renderer {
    flag: "json",
    help: "Write the profile as JSON; with `-`, standard output gets nothing else",
    name: "a profile's JSON",
    render: Profile::to_json,
    recognises: |text| Profile::from_json(text).is_ok(),
};
pub const SAVE: Renderer<Profile> =
    Renderer { flag: "save", help: "Write the figures as a baseline", name: "a baseline", ..JSON };
pub const HTML: Renderer<Profile> = Renderer {
    flag: "html",
    help: "Write the table and its charts as one page that needs no network",
    name: "a profile's page",
    render: |profile| profile_html(&profile.record()),
    recognises: is_profile_page,
};

impl ProfileOptions {
    fn to_check(&self) -> Check {
        let mut check = Check::new();
        check.client.command = Some(Invocation::default());
        check = self.time.into_iter().fold(check, Check::time);
        check = self.stacks.into_iter().fold(check, Check::top_stacks);
        self.along.as_deref().into_iter().fold(check, Check::along)
    }
}

impl Task for &ProfileOptions {
    type Output = Profile;

    fn run<R: Runtime>(self, model: Model<R>) -> Profile {
        progress::shown(self.to_check(), |check| check.profile_model(model))
    }
}

pub fn run(
    (path, program): (Option<&Path>, &[OsString]),
    model: &ModelOptions,
    options: &ProfileOptions,
) -> Result<u8, String> {
    let files = [(&JSON, &options.json), (&SAVE, &options.save), (&HTML, &options.html)];
    let files = files
        .into_iter()
        .filter_map(|(renderer, path)| Some(Destination { renderer, path: path.clone()? }));
    let service = server::service(path, program)?;
    let bodies = service.iter().flat_map(|it| &it.requests.files).map(|it| it.as_path());
    let read = model.files().chain(path).chain(bodies).chain(options.baseline.as_deref());
    let read: Vec<&Path> = read.collect();
    let output = Output::new(files.collect(), &read)?;
    let baseline = options.baseline.as_deref().map(read_baseline).transpose()?;
    let profile = match path.zip(service.as_ref()) {
        Some(server) => server::profile(server, options.to_check())?,
        None => model.with_model(path, options)?,
    };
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
