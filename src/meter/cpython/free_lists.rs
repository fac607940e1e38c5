//! Keeps Python from using a dead tuple, list, dict or float for the next new one.
//!
//! Such an object never passes the allocator again, so a leaked one would have the stack of whichever
//! line first needed its block. Python has no switch for this. But it keeps only objects of exactly
//! those types, so each is given a copy of its type as it dies, and is then freed like any other.

use std::ffi::CStr;
use std::sync::OnceLock;

use super::{TYPE_OF_OBJECT, field, symbol};

const TYPES: [&CStr; 4] = [c"PyTuple_Type", c"PyList_Type", c"PyDict_Type", c"PyFloat_Type"];
const DESTRUCTORS: [Destructor; 4] = [destroy::<0>, destroy::<1>, destroy::<2>, destroy::<3>];

/// The words of a `PyTypeObject` that every version has, and the one that is `tp_dealloc`.
const WORDS_IN_TYPE: usize = 51;
const DESTRUCTOR: usize = 6;

type Destructor = unsafe extern "C" fn(object: usize);

struct Recycled {
    address: usize,
    copy: [usize; WORDS_IN_TYPE],
}

static RECYCLED: OnceLock<[Recycled; 4]> = OnceLock::new();

/// Finds the types, and changes nothing yet. The interpreter must have started.
pub(crate) fn prepare() -> Option<()> {
    let [a, b, c, d] = TYPES.map(|name| {
        let address = symbol(name)?.expose_provenance();
        // SAFETY: it is a type, and has at least these words.
        Some(Recycled { address, copy: unsafe { field(address, 0) } })
    });
    RECYCLED.set([a?, b?, c?, d?]).ok()
}

/// It lasts for the rest of the process, and makes Python slower. Without Python it does nothing.
pub(in crate::meter) fn turn_off() {
    for (recycled, destructor) in RECYCLED.get().into_iter().flatten().zip(DESTRUCTORS) {
        let slots = std::ptr::with_exposed_provenance_mut::<Destructor>(recycled.address);
        // SAFETY: a static type is writable, and either function may destroy any of its objects.
        unsafe { slots.add(DESTRUCTOR).write_volatile(destructor) };
    }
}

unsafe extern "C" fn destroy<const TYPE: usize>(object: usize) {
    let Some(all) = RECYCLED.get() else { return };
    let Recycled { address, copy } = &all[TYPE];
    let of_type = std::ptr::with_exposed_provenance_mut::<usize>(object + TYPE_OF_OBJECT);
    // SAFETY: nothing refers to the object any more, and the copy has the type's own destructor.
    unsafe {
        if of_type.read() == *address {
            of_type.write(copy.as_ptr().expose_provenance());
        }
        std::mem::transmute::<usize, Destructor>(copy[DESTRUCTOR])(object);
    }
}
