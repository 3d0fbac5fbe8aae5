//! Folds a watch into a table, and applies a relist in one step.

use super::Change;

pub trait Table: Default {
    type Object;
    /// What the owner of the table wants to hear of a change.
    type Effect;

    fn put(&mut self, object: Self::Object) -> Option<Self::Effect>;
    fn remove(&mut self, object: Self::Object) -> Option<Self::Effect>;
}

/// Ordered from the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    #[default]
    NeverListed,
    /// Was whole once, and may be behind now.
    Broken,
    Current,
}

/// What a change did to the table. A change of `health` alone is `Nothing`.
pub enum Folded<Effect> {
    Nothing,
    One(Effect),
    Everything,
}

#[derive(Default)]
pub struct Synced<T> {
    pub table: T,
    pub health: Health,
    relist: T,
}

impl<T: Table> Synced<T> {
    pub fn fold(&mut self, change: Change<T::Object>) -> Folded<T::Effect> {
        let effect = match change {
            Change::Listing | Change::Broken => {
                self.relist = T::default();
                self.health = self.health.min(Health::Broken);
                None
            }
            Change::Resumed => {
                self.health = Health::Current;
                None
            }
            Change::Item(object) => self.relist.put(object).and(None),
            Change::Listed => {
                self.table = std::mem::take(&mut self.relist);
                self.health = Health::Current;
                return Folded::Everything;
            }
            Change::Applied(object) => self.table.put(object),
            Change::Deleted(object) => self.table.remove(object),
        };
        effect.map_or(Folded::Nothing, Folded::One)
    }
}
