//! Lets `bind --where` use columns that no snapshot has.

use anyhow::Result;

use super::{Binder, filtering};
use crate::data::graph::View;
use crate::domain::bkn::Columns;
use crate::domain::expr::Reach;
use crate::domain::protocol::{BindReport, Selection, ask};

impl Binder<'_> {
    /// The unread columns that its expression uses are read for this request, and are not stored.
    pub async fn bind(&self, request: &ask::Bind) -> Result<BindReport> {
        let (network, mut wanted) = (self.view.network, Columns::default());
        if let Selection::Where { expression, .. } | Selection::Standing { expression, .. } =
            &request.selection
            && network.reads_on_demand()
        {
            let reach = Reach::of([expression.as_str()]);
            let terms = filtering::terms_of(network, expression).unwrap_or_default();
            let is_named = |name: &&String| {
                terms
                    .iter()
                    .flat_map(|term| &term.field)
                    .any(|test| name.to_lowercase() == test.name)
            };
            for one in network.business_types() {
                wanted.add_reached(network, &one.id, &reach);
                wanted.add(&one.id, one.unread.iter().map(|unread| &unread.name).filter(is_named));
            }
        }
        if network.first_unread(&wanted).is_none() {
            return self.bind_in_view(request).await;
        }
        let mut wider = network.clone();
        wider.read_also(&wanted);
        let mut view = View::at(self.view.store, &wider, self.view.version);
        let mut source = self.source.read().await?;
        for (table, narrow) in wider.tables().iter().zip(network.tables()) {
            if table.properties.len() > narrow.properties.len() {
                view.read_current(&mut source, table).await?;
            }
        }
        source.commit().await?;
        Box::pin(Binder { view: &view, ..*self }.bind_in_view(request)).await
    }
}
