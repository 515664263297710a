//! The files and folders that the config names, and that a workspace cannot do without.

use std::path::PathBuf;

use super::access::Tls;
use super::{Config, SourceAddress, StateAddress};

impl Config {
    /// Those that exist. The databases are not among them, nor what `sandbox.read` names.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let kafka = self.source.kafka.tls();
        let tls = self.backends.all().map(|backend| &backend.tls).chain(&kafka);
        let mut paths: Vec<PathBuf> = tls.flat_map(Tls::files).map(PathBuf::from).collect();
        paths.extend(self.source.seed.clone());
        paths.push(PathBuf::from(&self.model.prompt.file));

        let source = match &self.source.address {
            Some(SourceAddress::MySql(url) | SourceAddress::Postgres(url)) => Some(url),
            _ => None,
        };
        let state =
            if let StateAddress::Postgres { url, .. } = &self.state { Some(url) } else { None };
        // The drivers spell their certificates' parameters in many ways, which all start alike.
        let parameters = source.into_iter().chain(state).flat_map(|url| url.query_pairs());
        let certificates = parameters.filter(|(name, _)| name.starts_with("ssl"));
        paths.extend(certificates.map(|(_, path)| PathBuf::from(&*path)));

        let mut paths: Vec<_> = paths.iter().map(|path| self.root.join(path)).collect();
        paths.retain(|path| path.exists() && *path != self.root);
        paths.sort();
        paths.dedup();
        paths
    }
}
