//! Reusing the memory of analyses, and scratch memory, from one function to the next.

use std::marker::PhantomData;
use std::mem;

use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use mirecs_engine::ir::Function;

/// Scratch memory is kept for the next function, unless it is many megabytes.
/// Then the peak matters more, and later steps are quicker in pages that have been touched.
#[inline]
pub(crate) fn release_if_huge<T: Default>(function: &Function, scratch: &mut T) {
    if function.inst_count() >= 1 << 17 {
        *scratch = T::default();
    }
}

/// A component whose memory can be handed on.
pub trait Recyclable: Component<Mutability = Mutable> + Default {}

impl<T: Component<Mutability = Mutable> + Default> Recyclable for T {}

/// Gives a system the components of type `T` that have been removed, replaced or despawned.
#[derive(SystemParam)]
pub struct Spares<'w, 's, T: Recyclable> {
    _collector: Local<'s, Collector<T>>,
    pool: ResMut<'w, Pool<T>>,
}

impl<T: Recyclable> Spares<'_, '_, T> {
    /// A component to overwrite. It may still hold another function's contents.
    pub fn take(&mut self) -> T {
        self.pool.0.pop().unwrap_or_default()
    }
}

#[derive(Default, Resource)]
struct Pool<T: Recyclable>(Vec<T>);

/// Making one starts the collection, so that a world needs no setting up.
struct Collector<T>(PhantomData<T>);

impl<T: Recyclable> FromWorld for Collector<T> {
    fn from_world(world: &mut World) -> Self {
        if !world.contains_resource::<Pool<T>>() {
            world.init_resource::<Pool<T>>();
            world.add_observer(collect::<T>);
        }
        Self(PhantomData)
    }
}

fn collect<T: Recyclable>(
    event: On<Discard<T>>,
    mut components: Query<&mut T>,
    mut pool: ResMut<Pool<T>>,
) {
    /// Bounds the pool when components also come from elsewhere.
    const MOST: usize = 64;
    if let Ok(mut component) = components.get_mut(event.entity)
        && pool.0.len() < MOST
    {
        pool.0.push(mem::take(&mut *component));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Component, Default)]
    struct Table(Vec<u8>);

    #[test]
    fn a_despawned_component_comes_back_once() {
        let mut world = World::new();
        let take = world.register_system(|mut spares: Spares<Table>| spares.take().0);
        assert_eq!(world.run_system(take).unwrap(), []);
        world.spawn(Table(vec![7])).despawn();
        assert_eq!(world.run_system(take).unwrap(), [7]);
        assert_eq!(world.run_system(take).unwrap(), []);
    }
}
