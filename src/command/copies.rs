//! One copy of the requests, which the parent writes and every worker maps.
//!
//! A worker runs the command again. If it read the requests again too, it would unpack them all,
//! and might find others than its parent did.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::fd::{IntoRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::requests;
use crate::models::{self, DataSet, Element, HostTensor};
use crate::subject::in_parent_only;
use crate::worker::os;

/// A file with no name that stays open. It has the bytes of all arrays, and then their index.
#[derive(Clone, Serialize, Deserialize)]
struct Copy {
    descriptor: RawFd,
    index: Range<usize>,
}

/// The file of each request, and its arrays.
type Index = Vec<(String, Vec<Array>)>;

#[derive(Serialize, Deserialize)]
struct Array {
    name: Option<String>,
    element: Element,
    shape: Vec<usize>,
    strings: Vec<String>,
    bytes: Range<usize>,
}

/// `path` is one file, or a folder of them. Each request comes with the name of its file.
pub fn of_requests(path: &Path) -> Result<Vec<(String, DataSet)>, String> {
    // A model may be looked at before it is checked, and several may share their requests.
    static COPIES: Mutex<BTreeMap<PathBuf, Copy>> = Mutex::new(BTreeMap::new());
    let copy = match COPIES.lock().unwrap_or_else(PoisonError::into_inner).entry(path.into()) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(place) => place.insert(in_parent_only(|| write(path))?).clone(),
    };
    map(&copy).map_err(|why| format!("the copy of the requests cannot be read: {why}"))
}

fn write(path: &Path) -> Result<Copy, String> {
    let failed =
        |why: io::Error| format!("no temporary copy of the requests can be written: {why}");
    let mut file = BufWriter::new(tempfile::tempfile().map_err(failed)?);
    let mut len = 0;
    let mut append = |bytes: &[u8]| {
        file.write_all(bytes).map_err(failed)?;
        len += bytes.len();
        Ok::<_, String>(len - bytes.len()..len)
    };
    let mut index = Index::new();
    for request in requests::read(path)? {
        let (name, set) = request?;
        let array = |(name, tensor): (Option<String>, HostTensor)| {
            let (shape, strings) = (tensor.shape().to_vec(), tensor.strings().to_vec());
            Ok(Array {
                name,
                element: tensor.element(),
                shape,
                strings,
                bytes: append(tensor.bytes())?,
            })
        };
        index.push((name, set.into_iter().map(array).collect::<Result<_, String>>()?));
    }
    let index = append(&postcard::to_stdvec(&index).expect("an index is plain data"))?;
    let file: File = file.into_inner().map_err(|why| failed(why.into_error()))?;
    os::keep_open_in_children(&file);
    Ok(Copy { descriptor: file.into_raw_fd(), index })
}

fn map(copy: &Copy) -> models::Result<Vec<(String, DataSet)>> {
    let all = os::map_for_good(copy.descriptor, copy.index.end)?;
    let tensor = |Array { name, element, shape, strings, bytes }| {
        let tensor = match element {
            Element::String => HostTensor::from_strings(&shape, strings),
            _ => HostTensor::over(element, &shape, all[bytes].into()),
        };
        Ok((name, tensor?))
    };
    let request = |(file, arrays): (String, Vec<Array>)| {
        Ok((file, arrays.into_iter().map(tensor).collect::<models::Result<_>>()?))
    };
    postcard::from_bytes::<Index>(&all[copy.index.clone()])?.into_iter().map(request).collect()
}
