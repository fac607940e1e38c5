//! Reads NumPy's `.npy` files.

use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use crate::models::{Element, HostTensor};

const MOST_BYTES: u64 = 4 << 30;
const MOST_AXES: usize = 64;
/// NumPy itself refuses a longer header.
const LONGEST_HEADER: usize = 10_000;
const CUT_OFF: &str = "it is cut off: save it again";

pub fn read(path: &Path) -> Result<HostTensor, String> {
    if std::fs::metadata(path).is_ok_and(|file| file.len() > MOST_BYTES || !file.is_file()) {
        return Err("it is not a regular file of up to 4 GiB".into());
    }
    parse(&std::fs::read(path).map_err(|error| error.to_string())?)
}

fn unsupported(description: &str) -> String {
    format!("its type, {description}, is not supported: use booleans, integers, floats or strings")
}

/// Returns the header, and the bytes that follow it.
fn split(file: &[u8]) -> Result<(NpyHeader, &[u8]), String> {
    let (text_len, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        Some([newer @ 4..=u8::MAX, ..]) => {
            return Err(format!("it has the .npy format {newer}, and 1 to 3 are known"));
        }
        Some(_) => return Err(CUT_OFF.into()),
        None if file.starts_with(b"PK") => {
            return Err(
                "it is an archive, such as an .npz file: save one array with numpy.save".into()
            );
        }
        None => return Err("it is not a .npy file: write it with numpy.save".into()),
    };
    let (text, data) = rest.split_at_checked(text_len as usize).ok_or(CUT_OFF)?;
    // The parser recurses with no limit. A plain array's header has two brackets: its dictionary
    // and its shape.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        return Err(unsupported("a record"));
    }
    if text.len() > LONGEST_HEADER {
        return Err(format!("its header is over {LONGEST_HEADER} bytes long"));
    }
    let mut header = file[..file.len() - data.len()].to_vec();
    // Python 2 wrote a size as `3L`.
    for at in header.len() - text.len() + 1..header.len() {
        if header[at] == b'L' && header[at - 1].is_ascii_digit() {
            header[at] = b' ';
        }
    }
    let header = NpyHeader::from_reader(&header[..]).map_err(|why| {
        let why = why.to_string();
        format!("its header gives no shape and type: {}", why.lines().next().unwrap_or_default())
    })?;
    Ok((header, data))
}

pub fn parse(file: &[u8]) -> Result<HostTensor, String> {
    let (header, data) = split(file)?;
    let shape: Result<Vec<usize>, _> = header.shape().iter().map(|n| usize::try_from(*n)).collect();
    let shape = shape.map_err(|_| CUT_OFF)?;
    if shape.len() > MOST_AXES {
        return Err(format!("it has over {MOST_AXES} axes"));
    }
    let DType::Plain(description) = header.dtype() else { return Err(unsupported("a record")) };
    if description.type_char() == TypeChar::Object {
        let advice = "if they are strings, save the array with `.astype(str)`";
        return Err(format!(
            "{}; it holds pickled objects: {advice}",
            unsupported(&description.to_string())
        ));
    }
    let layout = Layout::of(&description).ok_or_else(|| unsupported(&description.to_string()))?;

    let count = shape.iter().try_fold(1usize, |count, size| count.checked_mul(*size));
    let len = count.and_then(|count| count.checked_mul(layout.size)).ok_or(CUT_OFF)?;
    let mut data = data.get(..len).ok_or(CUT_OFF)?.to_vec();
    if header.order() == Order::Fortran {
        data = to_row_major(&data, &shape, layout.size);
    }
    if layout.is_swapped {
        data.chunks_mut(layout.unit).for_each(<[u8]>::reverse);
    }
    let text = |item: &[u8]| {
        let character =
            |code: &[u8; 4]| char::from_u32(u32::from_ne_bytes(*code)).unwrap_or('\u{fffd}');
        let padded: String = match layout.unit {
            1 => String::from_utf8_lossy(item).into_owned(),
            _ => item.as_chunks().0.iter().map(character).collect(),
        };
        padded.trim_end_matches('\0').to_owned()
    };
    let tensor = match layout.element {
        Element::String => {
            HostTensor::from_strings(&shape, data.chunks(layout.size).map(text).collect())
        }
        element => HostTensor::from_bytes(element, &shape, data),
    };
    tensor.map_err(|error| error.to_string())
}

struct Layout {
    element: Element,
    /// The bytes in one element, and in one of the words that have a byte order.
    size: usize,
    unit: usize,
    is_swapped: bool,
}

impl Layout {
    fn of(description: &TypeStr) -> Option<Self> {
        use Element::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
        let size = description.num_bytes().filter(|size| *size > 0)?;
        let sized = |all: &[Element]| all.iter().copied().find(|one| one.size() == Some(size));
        let (element, unit) = match description.type_char() {
            TypeChar::Bool => (sized(&[Bool])?, size),
            TypeChar::Int => (sized(&[I8, I16, I32, I64])?, size),
            TypeChar::Uint => (sized(&[U8, U16, U32, U64])?, size),
            TypeChar::Float => (sized(&[F16, F32, F64])?, size),
            // NumPy has no bfloat16, and saves that of `ml_dtypes` as two bytes of raw data.
            TypeChar::RawData => (sized(&[BF16])?, size),
            TypeChar::ByteStr => (Element::String, 1),
            TypeChar::UnicodeStr => (Element::String, 4),
            _ => return None,
        };
        let is_swapped =
            ![Endianness::of_machine(), Endianness::Irrelevant].contains(&description.endianness());
        Some(Self { element, size, unit, is_swapped })
    }
}

/// In Fortran's order the first axis changes fastest.
fn to_row_major(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let source = |mut rest: usize| {
        shape.iter().rev().fold(0, |index, len| {
            let along = rest % len;
            rest /= len;
            index * len + along
        })
    };
    (0..data.len() / size)
        .flat_map(|index| &data[source(index) * size..][..size])
        .copied()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(description: &str, is_fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!(
            "{{'descr': '{description}', 'fortran_order': {is_fortran}, 'shape': {shape}, }}\n"
        );
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
            .concat()
    }

    #[test]
    fn both_byte_orders_and_both_axis_orders_give_one_tensor() {
        let (by_rows, by_columns) = ([1u16, 2, 3, 4, 5, 6], [1u16, 4, 2, 5, 3, 6]);
        let expected = by_rows.map(u16::to_ne_bytes).concat();
        for (is_fortran, numbers) in [("False", by_rows), ("True", by_columns)] {
            for (order, bytes) in
                [("<u2", numbers.map(u16::to_le_bytes)), (">u2", numbers.map(u16::to_be_bytes))]
            {
                let tensor = parse(&file(order, is_fortran, "(2, 1, 3)", &bytes.concat())).unwrap();
                assert_eq!((tensor.shape(), tensor.bytes()), (&[2, 1, 3][..], &expected[..]));
            }
        }
    }

    #[test]
    fn scalars_empty_arrays_and_strings_are_read() {
        assert_eq!(parse(&file("|b1", "False", "()", &[1])).unwrap().bytes(), [1]);
        assert_eq!(parse(&file("|u1", "False", "(1L, 2L)", &[1, 2])).unwrap().shape(), [1, 2]);
        for description in ["<V2", "|V2"] {
            let tensor = parse(&file(description, "False", "(1,)", &[0x80, 0x3f])).unwrap();
            assert_eq!((tensor.element(), tensor.bytes()), (Element::BF16, &[0x80, 0x3f][..]));
        }
        assert_eq!(parse(&file("<f4", "True", "(0, 3)", &[])).unwrap().shape(), [0, 3]);
        assert_eq!(
            parse(&file(">U2", "False", "(1,)", &[0, 0, 0, 0xe9, 0, 0, 0, 0])).unwrap().strings(),
            ["é"]
        );
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (bytes, cause) in [
            (file("<f4", "False", "(2,)", &[0; 7]), "cut off"),
            (file("<f4", "False", "(99999999999, 99999999999)", &[]), "cut off"),
            (file("|O", "False", "(1,)", &[0; 8]), "its type, |O, is not supported"),
            (file("|O", "False", "(1,)", &[0; 8]), "`.astype(str)`"),
            (file("|V4", "False", "(1,)", &[0; 4]), "its type, |V4, is not supported"),
            (file("<f4", "False", "(-1,)", &[]), "no shape"),
            (file("<f4", "False", &format!("({})", "1,".repeat(65)), &[0; 4]), "over 64 axes"),
            (b"\x93NUMPY\x09\x00".to_vec(), "format 9"),
            (file("<f4", "False", &"(".repeat(5000), &[]), "its type, a record,"),
            (b"PK\x03\x04".to_vec(), ".npz"),
            (Vec::new(), "not a .npy file"),
        ] {
            assert!(parse(&bytes).unwrap_err().contains(cause), "{cause}");
        }
    }
}
