//! What a scan of memory found out: which blocks are lost, and what holds the rest.

use serde::{Deserialize, Serialize};

use super::Site;

/// What is known of the blocks that one site made, from some lap on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SiteScan {
    pub site: u32,
    /// The proportion of bytes that nothing points to, to those that only lost blocks point to.
    pub direct: u64,
    pub indirect: u64,
    pub lost_blocks: u64,
    pub reachable_blocks: u64,
    /// Whether lost blocks keep each other alive.
    pub in_cycle: bool,
    /// The outermost of the scanned sites through which most of these blocks are held.
    pub owner: u32,
    /// The commonest sizes.
    pub sizes: Vec<u64>,
    pub first_bytes: Vec<u8>,
    /// How many of the blocks are Python objects of each type, the commonest first.
    pub objects: Vec<(String, u64)>,
    pub path: Option<Path>,
}

impl SiteScan {
    /// A stale word on a stack can hold a few lost blocks, so the majority decides.
    pub fn is_lost(&self) -> bool {
        self.lost_blocks > self.reachable_blocks
    }

    /// The same for the first few blocks of what may be a rare leak. The newest is the one that a
    /// stale word, or a pointer that is about to be overwritten, still holds.
    pub fn is_lost_but_for_one(&self) -> bool {
        self.lost_blocks >= self.reachable_blocks.max(1)
    }

    /// Whether it is one block that only a stack, a register or a global points to. Such a word may
    /// be left over from the call that lost it, or from an older block at the same address.
    pub fn may_be_held_by_a_stale_word(&self) -> bool {
        let is_direct =
            |path: &Path| !matches!(path.root, Root::Handle(_)) && path.through.is_empty();
        self.reachable_blocks == 1 && self.path.as_ref().is_some_and(is_direct)
    }
}

/// The shortest way from a root to an accumulating block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Path {
    pub root: Root,
    /// The blocks in between, each with its size and, if it was made in the run, its site.
    pub through: Vec<(u64, Option<Site>)>,
    /// The same for two paths of one scan if they end in the same block.
    pub holder: Option<u32>,
    /// The Python objects at the end of the way, outermost first. Each has how many of `through`
    /// lead up to it, with itself, and its address.
    pub objects: Vec<(usize, usize)>,
    /// The addresses of a few Python objects that accumulate here, or that this site's blocks hold.
    pub samples: Vec<usize>,
    /// What Python calls the holder, if it has been asked and can tell.
    pub named: Option<Named>,
}

impl Path {
    pub fn clues(&self) -> Clues {
        let way = self.objects.iter().map(|(_, address)| *address).collect();
        Clues { way, samples: self.samples.clone() }
    }
}

/// What Python is told of a [`Path`]: the addresses of its `objects`, and its `samples`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Clues {
    pub way: Vec<usize>,
    pub samples: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Named {
    /// Which of the path's `objects` it is. `None` if it is the container of the samples.
    pub position: Option<usize>,
    /// A handle's name, or words such as `the module app`.
    pub root: String,
    /// Such as `app.CACHE['k'].session`.
    pub expression: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Root {
    Handle(u32),
    /// As in [`Address::Native`](super::Address::Native).
    Static {
        module: String,
        offset: u64,
    },
    ThreadLocal,
    /// The stack, registers or thread-locals of another thread.
    Thread,
    Stack,
    /// A mapping, or a block older than the run, that nothing else leads to.
    Other,
}
