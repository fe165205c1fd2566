//! Many linked lists over one set of members, each member in at most one list.

#[derive(Clone, Copy, Debug)]
pub(super) struct Link {
    previous: u32,
    next: u32,
}

/// Rings in one array: the members come first, then a head for each list. A ring of one is empty.
#[derive(Debug)]
pub(super) struct Lists<'a> {
    links: &'a mut [Link],
    member_count: usize,
}

impl<'a> Lists<'a> {
    /// Empty lists in the memory of `links`.
    pub(super) fn new(links: &'a mut Vec<Link>, member_count: usize, list_count: usize) -> Self {
        links.clear();
        links.extend(
            (0..(member_count + list_count) as u32).map(|own| Link { previous: own, next: own }),
        );
        Self { links, member_count }
    }

    /// Takes `member` out of its list, if it is in one.
    #[inline(always)]
    pub(super) fn remove(&mut self, member: usize) {
        let links = &mut *self.links;
        unlink(links, member);
        links[member] = Link { previous: member as u32, next: member as u32 };
    }

    /// Moves `member` to the front of `list`.
    #[inline(always)]
    pub(super) fn insert(&mut self, member: usize, list: usize) {
        let (links, head) = (&mut *self.links, self.member_count + list);
        unlink(links, member);
        let next = std::mem::replace(&mut links[head].next, member as u32);
        links[next as usize].previous = member as u32;
        links[member] = Link { previous: head as u32, next };
    }

    #[inline]
    pub(super) fn members(&self, list: usize) -> impl Iterator<Item = usize> + '_ {
        let head = self.member_count + list;
        let mut at = head;
        std::iter::from_fn(move || {
            at = self.links[at].next as usize;
            (at != head).then_some(at)
        })
    }

    /// Takes each member out of `list`.
    #[inline(always)]
    pub(super) fn drain(&mut self, list: usize, mut each: impl FnMut(usize)) {
        let (links, head) = (&mut *self.links, self.member_count + list);
        if links[head].next as usize == head {
            return;
        }
        let mut take = |at: usize| {
            let alone = Link { previous: at as u32, next: at as u32 };
            std::mem::replace(&mut links[at], alone).next as usize
        };
        let mut at = take(head);
        while at != head {
            each(at);
            at = take(at);
        }
    }
}

#[inline(always)]
fn unlink(links: &mut [Link], member: usize) {
    let Link { previous, next } = links[member];
    links[previous as usize].next = next;
    links[next as usize].previous = previous;
}
