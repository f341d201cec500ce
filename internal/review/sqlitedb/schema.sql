CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE inputs (path TEXT PRIMARY KEY, sha256 TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE entities (
  type TEXT NOT NULL,
  id TEXT NOT NULL,
  provenance TEXT NOT NULL, -- explicit, discovered, projected or included
  origin TEXT NOT NULL,     -- the file that brought it
  link TEXT,                -- the id that a symbolic link leads to
  profile INTEGER NOT NULL, -- shared by the entities that no rule tells apart
  PRIMARY KEY (type, id)
) WITHOUT ROWID;

CREATE TABLE classes (type TEXT NOT NULL, id TEXT NOT NULL, class TEXT NOT NULL, PRIMARY KEY (type, id, class)) WITHOUT ROWID;
CREATE TABLE attributes (type TEXT NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (type, id, name)) WITHOUT ROWID;

CREATE TABLE scopes (
  type TEXT NOT NULL,
  pattern TEXT NOT NULL, -- JSON, as in a snapshot
  provenance TEXT NOT NULL,
  origin TEXT NOT NULL
);

CREATE TABLE rules (
  number INTEGER PRIMARY KEY,
  selector TEXT NOT NULL,
  type TEXT NOT NULL, -- of the target
  property TEXT NOT NULL,
  value TEXT NOT NULL,
  important INTEGER NOT NULL,
  layer TEXT,
  reason TEXT,
  source TEXT NOT NULL
);

-- What a rule overrides just by being important is left out.
CREATE TABLE overrides (
  rule INTEGER NOT NULL REFERENCES rules,
  overridden INTEGER NOT NULL REFERENCES rules,
  ground TEXT NOT NULL, -- exception, layer or handle
  PRIMARY KEY (rule, overridden)
) WITHOUT ROWID;

CREATE TABLE clamps (
  selector TEXT NOT NULL,
  type TEXT NOT NULL,
  property TEXT NOT NULL,
  value TEXT NOT NULL,
  reason TEXT,
  source TEXT NOT NULL
);

-- The id '' is the nameless context. A task's id is the one class that it has gained.
CREATE TABLE contexts (type TEXT NOT NULL, id TEXT NOT NULL, PRIMARY KEY (type, id)) WITHOUT ROWID;

-- The views follow these from a profile and a property, through one node for each
-- type of context, to a result. Only the contexts that make a difference have a branch.
CREATE TABLE profile_properties (profile INTEGER NOT NULL, property TEXT NOT NULL, node INTEGER NOT NULL, PRIMARY KEY (profile, property)) WITHOUT ROWID;
CREATE TABLE nodes (node INTEGER PRIMARY KEY, otherwise INTEGER NOT NULL);
CREATE TABLE branches (node INTEGER NOT NULL, context TEXT NOT NULL, next INTEGER NOT NULL, PRIMARY KEY (node, context)) WITHOUT ROWID;
CREATE TABLE results (node INTEGER PRIMARY KEY, value TEXT NOT NULL, source TEXT);
