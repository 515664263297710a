-- A run's order, as JSON, and what it does to an earlier one.
ALTER TABLE runs ADD COLUMN brings TEXT;
ALTER TABLE runs ADD COLUMN changes TEXT;
ALTER TABLE runs ADD COLUMN is_extra BIGINT NOT NULL DEFAULT 0;
-- The order that it only cancels, amends or chases.
ALTER TABLE runs ADD COLUMN errand_for BIGINT;

-- These repeat parts of `brings`, for an order that was placed or may have been.
ALTER TABLE runs ADD COLUMN order_status TEXT;
ALTER TABLE runs ADD COLUMN order_number TEXT;
ALTER TABLE runs ADD COLUMN supplier TEXT;
ALTER TABLE runs ADD COLUMN is_followed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN due_at BIGINT;
ALTER TABLE runs ADD COLUMN late_at BIGINT;
ALTER TABLE runs ADD COLUMN missed_at BIGINT;
ALTER TABLE runs ADD COLUMN out_at BIGINT;
CREATE INDEX runs_followed ON runs (key, object_type) WHERE is_followed = 1;
CREATE INDEX runs_on_order ON runs (late_at, id) WHERE order_status IN ('awaited', 'open');
CREATE INDEX runs_by_errand ON runs (errand_for) WHERE errand_for IS NOT NULL;

-- A case outlives its alerts while it awaits an order.
ALTER TABLE cases ADD COLUMN awaits BIGINT NOT NULL DEFAULT 0;
ALTER TABLE cases ADD COLUMN coming TEXT NOT NULL DEFAULT '0';
ALTER TABLE cases ADD COLUMN withdrawn TEXT NOT NULL DEFAULT '0';
ALTER TABLE cases ADD COLUMN is_extra BIGINT NOT NULL DEFAULT 0;
ALTER TABLE cases ADD COLUMN left_to_people BIGINT NOT NULL DEFAULT 0;
-- Of all the orders of its instance.
ALTER TABLE cases ADD COLUMN late_at BIGINT;
ALTER TABLE cases ADD COLUMN missed_at BIGINT;
ALTER TABLE cases ADD COLUMN runs_out BIGINT;
DROP INDEX cases_left_in_doubt;
CREATE INDEX cases_lingering ON cases (id)
 WHERE (in_doubt = 1 OR awaits = 1) AND live_until < 9223372036854775807;

-- The value of each budget's `each`.
ALTER TABLE spending ADD COLUMN split_by TEXT NOT NULL DEFAULT '{}';

-- It takes the contracts to tell which of the stored runs are orders.
INSERT INTO settings (name, value) SELECT 'orders_to_enter', '' WHERE EXISTS (SELECT 1 FROM runs);
