CREATE TABLE bom (
    sku TEXT NOT NULL,
    component_sku TEXT NOT NULL,
    quantity DECIMAL(18, 4),
    PRIMARY KEY (sku, component_sku)
);

CREATE TABLE jobs (
    number TEXT PRIMARY KEY NOT NULL,
    sku TEXT,
    qty DECIMAL(18, 4),
    due DATE
);

CREATE TABLE purchases (
    number TEXT NOT NULL,
    sku TEXT NOT NULL,
    qty DECIMAL(18, 4),
    due DATE,
    PRIMARY KEY (number, sku)
);
