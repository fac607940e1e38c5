//! Whether two things are the same fault. Shrinking, merging, signatures and allowances all ask here.
//!
//! | The question | Answered by |
//! |---|---|
//! | Does this other run show the same leak? | [`Leak`] |
//! | Is this site part of a finding already? | [`Known`] |
//! | Is this the cache that was seen to level off? | [`Bounds`] |
//! | Are these two findings one fault, reached by two loops? | [`is_same_fault`] |
//! | Is this the same crash, hang or panic? | [`faults`] |
//! | Is this finding in another report too? | [`signature`] |

mod bounds;
pub(crate) mod faults;
mod known;
mod leak;
mod routes;
pub(crate) mod signature;
#[cfg(feature = "cli")]
pub(crate) mod versions;

pub(crate) use bounds::{Bounds, Origin};
pub(crate) use known::{Known, sites_of};
pub(crate) use leak::{Group, Leak};
pub(crate) use routes::{Place, is_plainer_route, is_same_fault, is_tidy_caller};
