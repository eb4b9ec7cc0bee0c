//! Which Kubernetes pod each container is in, from the names of the links that the kubelet makes to their logs.

use std::collections::HashMap;
use std::fs;

use crate::container::SHOWN_DIGITS;

const LINKS: &str = "/var/log/containers";

#[derive(Debug, PartialEq, Eq)]
pub struct PodContainer {
    pub namespace: String,
    pub pod: String,
    pub name: String,
}

/// By the start of the container's id. It is empty on a machine that is no node.
pub fn on_this_node() -> HashMap<String, PodContainer> {
    let links = fs::read_dir(LINKS).into_iter().flatten().flatten();
    links.filter_map(|link| parse(link.file_name().to_str()?)).collect()
}

/// `POD_NAMESPACE_CONTAINER-ID.log`. No name may hold a `_`, and the kubelet cuts the id short if the whole is too long.
fn parse(link: &str) -> Option<(String, PodContainer)> {
    let (names, id) = link.strip_suffix(".log")?.rsplit_once('-')?;
    let [pod, namespace, name] = Vec::from_iter(names.split('_').map(str::to_owned)).try_into().ok()?;
    Some((id.get(..SHOWN_DIGITS)?.to_owned(), PodContainer { namespace, pod, name }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_dashes_and_the_id_may_be_cut() {
        let (id, found) = parse("web-7d9.a_team-a_side-car-0123456789abcd.log").unwrap();
        let [pod, namespace, name] = ["web-7d9.a", "team-a", "side-car"].map(str::to_owned);
        assert_eq!((&*id, found), ("0123456789ab", PodContainer { namespace, pod, name }));
        for other in ["web_team_app-0123.log", "web_app-0123456789abcd.log", "web_team_app-0123456789abcd", "syslog"] {
            assert_eq!(parse(other), None, "{other}");
        }
    }
}
