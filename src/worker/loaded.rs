//! The executable and the libraries that are loaded now. Listing them does not allocate.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};

pub(super) struct Module<'a> {
    /// Empty for the executable.
    pub path: &'a [u8],
    /// What was added to the addresses in its file.
    bias: usize,
    /// The address in its file at which its last segment ends.
    end: usize,
}

impl Module<'_> {
    /// The address that the module's file has for `address`, if that lies in the module.
    pub fn offset_of(&self, address: usize) -> Option<usize> {
        address.checked_sub(self.bias).filter(|offset| *offset < self.end)
    }
}

pub(super) fn for_each(mut visit: &mut dyn FnMut(Module<'_>)) {
    unsafe extern "C" fn each(info: *mut libc::dl_phdr_info, _: usize, data: *mut c_void) -> c_int {
        // SAFETY: the loader describes a loaded module, and `data` is the closure passed below.
        let (info, path, headers, visit) = unsafe {
            let info = &*info;
            let path = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            (info, path, headers, &mut *data.cast::<&mut dyn FnMut(Module<'_>)>())
        };
        let segments = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        let end = segments.map(|it| (it.p_vaddr + it.p_memsz) as usize).max().unwrap_or(0);
        visit(Module { path: path.to_bytes(), bias: info.dlpi_addr as usize, end });
        0
    }

    // SAFETY: `each` takes the data for what it is, and `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}
