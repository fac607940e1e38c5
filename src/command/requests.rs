//! Reads recorded requests: NumPy's `.npz` files, each with an array for every input.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use zip::ZipArchive;

use super::npy;
use crate::models::{DataSet, has_extension};

/// They are all copied into a temporary file.
const MOST_BYTES: u64 = 2 << 30;
const MOST_FILES: usize = 100_000;

/// `path` is one file, or a folder of them. Each request is read in its turn, and comes with the
/// name of its file.
pub fn read(
    path: &Path,
) -> Result<impl Iterator<Item = Result<(String, DataSet), String>>, String> {
    let mut room = MOST_BYTES;
    let read = move |file: PathBuf| match read_one(&file, &mut room) {
        Ok(set) => Ok((file.display().to_string(), set)),
        Err(why) => Err(format!("the request {} cannot be read: {why}", file.display())),
    };
    Ok(files(path)?.into_iter().map(read))
}

/// In an order that is the same on every machine.
fn files(path: &Path) -> Result<Vec<PathBuf>, String> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let shown = path.display();
    let entries = fs::read_dir(path).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    let mut files: Vec<PathBuf> =
        entries.map_err(|error| format!("the folder {shown} cannot be read: {error}"))?;
    files.retain(|file| {
        let is_hidden = file.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        !is_hidden && has_extension(file, "npz")
    });
    files.sort();
    match files.len() {
        0 => Err(format!("there is no .npz file in {shown}: save each request with numpy.savez")),
        1..=MOST_FILES => Ok(files),
        _ => Err(format!("there are over {MOST_FILES} requests in {shown}: give a sample of them")),
    }
}

/// `room` is how many bytes of arrays may still be read.
fn read_one(path: &Path, room: &mut u64) -> Result<DataSet, String> {
    if fs::metadata(path).is_ok_and(|file| !file.is_file()) {
        return Err("it is not a regular file".into());
    }
    let file = BufReader::new(File::open(path).map_err(|error| error.to_string())?);
    let mut archive = ZipArchive::new(file)
        .map_err(|why| format!("it is not a whole .npz file, as numpy.savez writes ({why})"))?;
    let arrays = 0..archive.len();
    let array = |index: usize| {
        let mut member = archive.by_index(index).map_err(|error| error.to_string())?;
        let name = member.name().strip_suffix(".npy").unwrap_or(member.name()).to_owned();
        let (mut bytes, len) = (Vec::new(), member.size());
        *room = room
            .checked_sub(len)
            .ok_or("the requests come to over 2 GiB: give a sample of them")?;
        // One byte more is asked for, since the checksum is tested only at the end.
        let read = (&mut member).take(len + 1).read_to_end(&mut bytes).map_err(|it| it.to_string());
        let tensor = read.and_then(|_| npy::parse(&bytes));
        Ok((Some(name.clone()), tensor.map_err(|why| format!("in the array `{name}`, {why}"))?))
    };
    arrays.map(array).collect()
}
