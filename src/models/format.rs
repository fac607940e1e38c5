//! What a model's file is, and a plain word on one that is something else.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// What a runtime's model files are. A file that is plainly something else is refused by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// ONNX. With a built-in runtime for it compiled in, cut-off files and missing external weights
    /// are refused too, and `test_data_set_*` folders beside a model give its inputs.
    Onnx,
    /// Compiled code. It is never loaded from memory or damaged, since loading runs it.
    SharedLibrary,
    /// Anything else.
    Other,
    /// LiteRT's flatbuffer, `.tflite`.
    TfLite,
    /// llama.cpp's `.gguf`.
    Gguf,
    /// What OpenVINO reads: its own `.xml` with a `.bin` beside it, ONNX or `.tflite`.
    OpenVino,
}

const GGUF: &str = "a GGUF file";
const TFLITE: &str = "a TFLite file";

const HEAD_BYTES: u64 = 512;
/// Protocol Buffers allow no more.
const LARGEST_ONNX: u64 = 2 << 30;

impl Format {
    /// What a file must be, for a runtime that reads several formats.
    pub(super) fn of_file(self, path: &Path) -> Self {
        match self {
            Self::OpenVino if has_extension(path, "onnx") => Self::Onnx,
            Self::OpenVino if has_extension(path, "tflite") => Self::TfLite,
            _ => self,
        }
    }

    /// Looks only at the start of the file, since it may be very large.
    pub(crate) fn vet(self, path: &Path) -> Result<(), String> {
        let mut head = Vec::new();
        let read = File::open(path).and_then(|file| {
            (&file).take(HEAD_BYTES).read_to_end(&mut head).and_then(|_| file.metadata())
        });
        self.judge(&head, read.map_err(|error| format!("it cannot be read: {error}"))?.len())
    }

    fn judge(self, head: &[u8], len: u64) -> Result<(), String> {
        let text = String::from_utf8_lossy(head).to_lowercase();
        let text = text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
        let is_elf = head.starts_with(b"\x7fELF");
        let why = match (self, other_format(head)) {
            _ if len == 0 => "it is empty: export or download the model again",
            _ if text.starts_with("version https://git-lfs") => {
                "it is a Git LFS pointer, not the model: run `git lfs pull`"
            }
            (Self::Other, _) => return Ok(()),
            // OpenVINO's own format is XML, which may begin with a comment.
            (Self::OpenVino, _) if text.starts_with("<!--") => return Ok(()),
            _ if ["<!doctype html", "<html", "<head", "<!--"]
                .iter()
                .any(|tag| text.starts_with(tag)) =>
            {
                "it is a web page, not the model: download the raw file"
            }
            (Self::Onnx, Some(name @ (GGUF | TFLITE))) => {
                let runtime = if name == GGUF { "llama.cpp" } else { "litert" };
                return Err(format!("it is {name}, not an ONNX model: pass --runtime {runtime}"));
            }
            (Self::Gguf, Some(GGUF)) | (Self::TfLite, Some(TFLITE)) => return Ok(()),
            (Self::Gguf | Self::TfLite, name) => {
                let wanted = if self == Self::Gguf { GGUF } else { TFLITE };
                let what = name.map(|name| format!("{name}, ")).unwrap_or_default();
                return Err(format!(
                    "it is {what}not {wanted}: convert the model, or pass another --runtime"
                ));
            }
            (Self::Onnx, Some(name)) => {
                return Err(format!("it is {name}, not an ONNX model: export the model to ONNX"));
            }
            (Self::Onnx, _) if is_elf => {
                "it is compiled code, not an ONNX model: for TVM, pass --runtime tvm"
            }
            (Self::Onnx, _) if len > LARGEST_ONNX => {
                "it is over 2 GiB, which no ONNX file can be: save it with external weights"
            }
            (Self::SharedLibrary, name) if !is_elf => {
                let what = name.map(|name| format!("{name}, ")).unwrap_or_default();
                return Err(format!(
                    "it is {what}not a shared library: compile the model, and export it as one"
                ));
            }
            (Self::SharedLibrary, _) if elf_len(head).is_none_or(|whole| len < whole) => {
                "it is cut off: export or download the model again"
            }
            _ => return Ok(()),
        };
        Err(why.into())
    }
}

/// Whether the path has this extension, in either case.
pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

fn other_format(head: &[u8]) -> Option<&'static str> {
    let has = |part: &[u8]| head.windows(part.len()).any(|window| window == part);
    Some(match head {
        [b'G', b'G', b'U', b'F', ..] => GGUF,
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] => TFLITE,
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "a safetensors file",
        [b'P', b'K', 3, 4, ..] if has(b".pkl") || has(b"/data/") => "a PyTorch file",
        [b'P', b'K', 3, 4, ..] => "a zip archive, as a PyTorch file is",
        [0x80, 2..=5, ..] => "a Python pickle, as an older PyTorch file is",
        [0x1f, 0x8b, ..] => "a gzip archive",
        _ => return None,
    })
}

/// The table of sections ends a 64-bit ELF file.
fn elf_len(head: &[u8]) -> Option<u64> {
    let short = |at: usize| Some(u64::from(u16::from_ne_bytes(*head.get(at..)?.first_chunk()?)));
    u64::from_ne_bytes(*head.get(0x28..)?.first_chunk()?).checked_add(short(0x3a)? * short(0x3c)?)
}
