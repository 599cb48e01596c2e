-- A change to these tables needs a migration. Columns named `detail` hold JSON, whose fields may be added to freely.

-- `seq` gives the order of everything. An open run is under way, or died and has not been settled.
CREATE TABLE runs (
    seq INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    id TEXT NOT NULL,
    is_open INTEGER NOT NULL,
    is_in_log INTEGER NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX runs_by_state ON runs (state, seq);
CREATE UNIQUE INDEX runs_by_id ON runs (state, id);
CREATE INDEX open_runs ON runs (state, seq) WHERE is_open;

-- What happened to each address. An empty address marks a run whose lists are incomplete.
CREATE TABLE changes (
    state TEXT NOT NULL,
    address TEXT NOT NULL,
    run INTEGER NOT NULL,
    is_here INTEGER NOT NULL,
    effect TEXT NOT NULL,
    PRIMARY KEY (state, address, run, is_here)
) WITHOUT ROWID;

-- The last run that did each notable thing, such as a whole apply.
CREATE TABLE milestones (
    state TEXT NOT NULL,
    kind TEXT NOT NULL,
    lineage TEXT NOT NULL,
    run INTEGER NOT NULL,
    project TEXT NOT NULL,
    PRIMARY KEY (state, kind, lineage)
) WITHOUT ROWID;
CREATE INDEX milestones_by_project ON milestones (project, kind);

-- The last sighting of each kind: of a state's resources, of its lock, and so on.
CREATE TABLE sightings (
    seq INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    kind TEXT NOT NULL,
    lineage TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE UNIQUE INDEX sightings_by_state ON sightings (state, kind, lineage);
-- The few states that `status --all` must look at. Its queries repeat these conditions word for word.
CREATE INDEX losses ON sightings (state) WHERE kind = 'inventory' AND NOT instr(detail, '"loss":null');
CREATE INDEX findings ON sightings (state) WHERE kind = 'review' AND detail NOT IN ('[]', 'null');

-- The addresses of each state's newest inventory, for asking across states.
CREATE TABLE holdings (
    state TEXT NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (state, address)
) WITHOUT ROWID;
CREATE INDEX holdings_by_address ON holdings (address);

-- Each change of a state, by the snapshots on either side of it.
CREATE TABLE writes (
    seq INTEGER PRIMARY KEY,
    state TEXT NOT NULL,
    previous TEXT,
    result TEXT
);
CREATE INDEX writes_by_state ON writes (state, seq);

-- The credentials, as a short digest, through which each lineage was last read.
CREATE TABLE lineages (
    state TEXT NOT NULL,
    lineage TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (state, lineage)
) WITHOUT ROWID;

PRAGMA user_version = 1;
