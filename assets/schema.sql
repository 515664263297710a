-- The tables of a new demo source. Keys are text, so 0123 and 123 stay apart.

CREATE TABLE suppliers (
    supplier_id TEXT PRIMARY KEY NOT NULL,
    name TEXT,
    capability TEXT,
    email TEXT,
    min_order_value DECIMAL(18, 4)
);

CREATE TABLE materials (
    sku TEXT PRIMARY KEY NOT NULL,
    name TEXT,
    current_stock DECIMAL(18, 4),
    safety_stock DECIMAL(18, 4),
    material_risk TEXT,
    supplier_id TEXT,
    bound_skill_id TEXT,
    on_order DECIMAL(18, 4),
    min_order DECIMAL(18, 4),
    pack_size DECIMAL(18, 4),
    active BOOLEAN,
    max_stock DECIMAL(18, 4),
    unit_price DECIMAL(18, 4),
    daily_use DECIMAL(18, 4),
    lead_time_days DECIMAL(9, 2)
);

CREATE TABLE substitutes (
    sku TEXT NOT NULL,
    substitute_sku TEXT NOT NULL,
    compat_score DECIMAL(5, 4),
    cost_delta_pct DECIMAL(9, 4),
    lead_time_hours DECIMAL(9, 2),
    PRIMARY KEY (sku, substitute_sku)
);

CREATE TABLE material_skills (
    sku TEXT NOT NULL,
    skill_id TEXT NOT NULL,
    priority INTEGER,
    PRIMARY KEY (sku, skill_id)
);
