//! Which requests make, use and destroy handles, and the schema that follows from that.

use std::collections::BTreeSet;

use super::template::Template;
use super::{Request, Requests, Result, at};
use crate::schema::{Access, Domain, Param, Schema, Signature, Terms};

impl Request {
    fn templates(&self) -> impl Iterator<Item = &Template> {
        self.headers.iter().map(|header| &header.1).chain([&self.target, &self.body])
    }

    fn sources(&self) -> BTreeSet<usize> {
        self.templates().flat_map(Template::references).map(|it| it.request).collect()
    }
}

/// Fills in each request's `inputs`, `gives` and `destroys`.
pub(super) fn connect(all: &mut [Request]) -> Result<()> {
    let sources: Vec<_> = all.iter().map(Request::sources).collect();
    let ancestors: Vec<_> = (0..all.len()).map(|it| ancestors_of(&sources, it)).collect();
    for (position, own) in sources.iter().enumerate() {
        let request = &mut all[position];
        if ancestors[position].contains(&position) {
            return Err(at(request.line, &format!("`{}` needs its own response", request.name)));
        }
        // A handle brings along those that it was made from, so the two always belong together.
        let comes_along = |it: &usize| own.iter().any(|other| ancestors[*other].contains(it));
        request.inputs = own.iter().copied().filter(|it| !comes_along(it)).collect();
        let used = Vec::from_iter(request.templates().flat_map(Template::references).cloned());
        used.into_iter().for_each(|it| _ = all[it.request].gives.insert(it.part));
    }
    for request in all.iter() {
        if request.destroys.is_some_and(|it| request.inputs != [it]) {
            let why = "`@destroys` must name the one request whose response this one uses";
            return Err(at(request.line, why));
        }
    }
    for maker in 0..all.len() {
        choose_destructor(all, maker);
    }
    Ok(())
}

fn ancestors_of(sources: &[BTreeSet<usize>], request: usize) -> BTreeSet<usize> {
    let (mut found, mut open) = (BTreeSet::new(), vec![request]);
    while let Some(next) = open.pop() {
        open.extend(sources[next].iter().filter(|it| found.insert(**it)));
    }
    found
}

/// Of several `DELETE`s, the one with the shortest path destroys the handle. The others delete a part
/// of it, as `/sessions/1/cache` does. A handle that is only in a header, as a token is, comes last.
fn choose_destructor(all: &mut [Request], maker: usize) {
    if all.iter().any(|it| it.destroys == Some(maker)) {
        return;
    }
    let is_in = |template: &Template| template.references().any(|it| it.request == maker);
    let deletes = all.iter_mut().filter(|it| {
        let is_about_it = it.inputs == [maker] || it.inputs.contains(&maker) && is_in(&it.target);
        it.method == "DELETE" && !it.may_fail && it.destroys.is_none() && is_about_it
    });
    let rank = |it: &&mut Request| (!is_in(&it.target), !is_in(&it.body), it.target.depth());
    if let Some(request) = deletes.min_by_key(rank) {
        request.destroys = Some(maker);
    }
}

impl Requests {
    /// The request that makes each kind of handle.
    pub fn makers(&self) -> impl Iterator<Item = usize> {
        (0..self.all.len()).filter(|it| !self.all[*it].gives.is_empty())
    }

    /// The request that destroys what this one makes.
    pub fn destructor_of(&self, maker: usize) -> Option<usize> {
        self.all.iter().position(|it| it.destroys == Some(maker))
    }

    /// Each request is an operation, with its handles first and then its arguments.
    pub fn schema(&self) -> Schema {
        let makers: Vec<usize> = self.makers().collect();
        let kind = |request: usize| makers.iter().position(|it| *it == request);
        let signature = |(position, request): (usize, &Request)| {
            let makes = Vec::from_iter(kind(position));
            let handles = request.inputs.iter().filter_map(|input| {
                let access = match makes.is_empty() {
                    _ if request.destroys == Some(*input) => Access::Take,
                    true => Access::Read,
                    false => Access::Parent,
                };
                Some(Param::Handle { kind: kind(*input)?, access })
            });
            let values = request.arguments.iter().map(|it| Param::Value {
                name: it.name.clone(),
                domain: Domain::of_integers(it.low, it.high, 1),
            });
            let params: Vec<Param> = handles.chain(values).collect();
            Signature {
                name: request.name.clone(),
                terms: vec![Terms::default(); params.len()],
                params,
                makes,
                may_fail: request.may_fail,
                ..Signature::default()
            }
        };
        Schema {
            kinds: makers.iter().map(|it| self.all[*it].name.clone()).collect(),
            operations: self.all.iter().enumerate().map(signature).collect(),
            crossing: (0..makers.len()).collect(),
            is_remote: true,
            ..Schema::default()
        }
    }
}
