//! Many linked lists over one set of members, each member in at most one list.

#[derive(Clone, Copy, Debug)]
struct Link {
    previous: u32,
    next: u32,
}

/// Rings in one array: the members come first, then a head for each list. A ring of one is empty.
#[derive(Debug, Default)]
pub(super) struct Lists {
    links: Vec<Link>,
    member_count: usize,
}

impl Lists {
    pub(super) fn reset(&mut self, member_count: usize, list_count: usize) {
        self.member_count = member_count;
        self.links.clear();
        self.links.extend(
            (0..(member_count + list_count) as u32).map(|own| Link { previous: own, next: own }),
        );
    }

    /// Takes `member` out of its list, if it is in one.
    #[inline]
    pub(super) fn remove(&mut self, member: usize) {
        let own = member as u32;
        let Link { previous, next } =
            std::mem::replace(&mut self.links[member], Link { previous: own, next: own });
        if next != own {
            self.links[previous as usize].next = next;
            self.links[next as usize].previous = previous;
        }
    }

    /// Moves `member` to the front of `list`.
    #[inline]
    pub(super) fn insert(&mut self, member: usize, list: usize) {
        self.remove(member);
        let head = self.member_count + list;
        let next = std::mem::replace(&mut self.links[head].next, member as u32);
        self.links[next as usize].previous = member as u32;
        self.links[member] = Link { previous: head as u32, next };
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
        let head = self.member_count + list;
        let mut take = |at: usize| {
            let alone = Link { previous: at as u32, next: at as u32 };
            std::mem::replace(&mut self.links[at], alone).next as usize
        };
        let mut at = take(head);
        while at != head {
            each(at);
            at = take(at);
        }
    }
}
