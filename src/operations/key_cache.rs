//! The keys that a node has seen, and reading those that it has not.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, RwLock},
};

use jobledger_projections::{Row, keys::Key};
use jobledger_schema::KeyId;
use tokio::sync::OnceCell;

use super::Node;
use crate::{log::Head, rules::Result};

const CACHED_KEYS_MAX: usize = 10_000;

type Keys = HashMap<KeyId, Arc<Key>>;

#[derive(Default)]
pub struct KeyCache {
    known: RwLock<Keys>,
    /// The read that has not begun yet, and that a call can therefore still join.
    next: Mutex<Arc<SharedRead>>,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct SharedRead {
    ids: Mutex<Vec<KeyId>>,
    found: OnceCell<Result<Keys>>,
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl KeyCache {
    pub(super) fn get(&self, id: KeyId) -> Option<Arc<Key>> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned()
    }

    fn put(&self, found: &Keys) {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= CACHED_KEYS_MAX {
            known.clear();
        }
        known.extend(found.iter().map(|(id, key)| (*id, key.clone())));
    }

    fn join(&self, id: KeyId) -> Arc<SharedRead> {
        let next = locked(&self.next);
        locked(&next.ids).push(id);
        next.clone()
    }

    /// Lets no other call join, and gives the ids of those that have.
    fn close(&self, read: &Arc<SharedRead>) -> Vec<KeyId> {
        let mut next = locked(&self.next);
        if Arc::ptr_eq(&next, read) {
            *next = Arc::default();
        }
        locked(&read.ids).clone()
    }
}

impl Node {
    pub async fn read_key(&self, id: KeyId) -> Result<Option<Arc<Key>>> {
        Ok(self.read_keys(vec![id]).await?.remove(&id))
    }

    /// Calls that come during one such read share the next, so that many buyers cost few queries.
    pub(super) async fn read_key_with_others(&self, id: KeyId) -> Result<Option<Arc<Key>>> {
        let read = self.keys.join(id);
        let found = read.found.get_or_init(async || {
            let _turn = self.keys.turn.lock().await;
            self.read_keys(self.keys.close(&read)).await
        });
        found.await.as_ref().map(|found| found.get(&id).cloned()).map_err(Clone::clone)
    }

    /// In the same round trip, it learns whether the catalog has moved on.
    async fn read_keys(&self, ids: Vec<KeyId>) -> Result<Keys> {
        let mut session = self.log.db.session().await?;
        let found = session.pipeline(&[Head::query(), Key::select(ids)]).await?;
        self.log.catalog.at(&Head::decode(&found[0])?, &mut session).await?;
        let keys =
            found[1].iter().map(|row| Ok(Key::decode(row).map(|key| (key.id, Arc::new(key)))?));
        keys.collect::<Result<_>>().inspect(|keys| self.keys.put(keys))
    }
}
