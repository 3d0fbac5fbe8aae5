//! Listing a custom kind without its conversion webhook.

use std::collections::VecDeque;

use kube::api::ListParams;
use serde::de::DeserializeOwned;

use super::{Api, Collection, Error, Page};

impl Api {
    /// Hands over each object in one of the `versions` that can be read, and fails at the first that has none. The
    /// stored version should come first.
    ///
    /// A list fails at the first object that is stored in another version. A `continue` token only names a place in
    /// etcd, so it works in every version, and pages of one can each be read in the version that needs no conversion.
    pub async fn pages_in_any_version<T: DeserializeOwned>(
        &self,
        versions: impl IntoIterator<Item = Collection>,
        mut take: impl FnMut(T),
    ) -> Result<(), Error> {
        let mut versions = VecDeque::from_iter(versions);
        let mut params = ListParams::default().limit(versions.front().map_or(1, Collection::page_size));
        loop {
            match self.page_in_any_version(&mut versions, &params).await {
                Ok(page) => {
                    params.continue_token = page.continue_token();
                    page.items.into_iter().for_each(&mut take);
                    if params.continue_token.is_none() {
                        return Ok(());
                    }
                }
                Err(error) if params.limit == Some(1) || error.is_forbidden() => return Err(error),
                Err(_) => params = params.limit(1),
            }
        }
    }

    /// Leaves the version that worked in front, since the next page is likely to be in it too.
    async fn page_in_any_version<T: DeserializeOwned>(
        &self,
        versions: &mut VecDeque<Collection>,
        params: &ListParams,
    ) -> Result<Page<T>, Error> {
        let mut failure = Error::Failed("no version is served".into());
        for _ in 0..versions.len() {
            match self.send(versions[0].requests().list(params)?).await {
                // RBAC does not tell versions apart.
                Err(error) if !error.is_forbidden() => failure = error,
                answer => return answer,
            }
            versions.rotate_left(1);
        }
        Err(failure)
    }
}
