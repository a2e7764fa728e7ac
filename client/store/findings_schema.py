"""The tables for findings and weak labels, as a script of the schema's step 3."""

FINDINGS_AND_WEAK_LABELS = """
-- The site's findings, as votes were last counted. A site of classes has none.
CREATE TABLE findings (name TEXT PRIMARY KEY);
-- The findings that an answer is about, joined by a bar. NULL is all that the site had then.
ALTER TABLE answers ADD COLUMN asked TEXT;
-- What each answer says of each finding, as in `marks.Marks`. A merge or a split amends it.
CREATE TABLE marks (
    number INTEGER PRIMARY KEY REFERENCES answers, image TEXT NOT NULL, marks TEXT NOT NULL
);
-- As in `Standing`.
ALTER TABLE labels ADD COLUMN tied INTEGER NOT NULL DEFAULT 0;
ALTER TABLE labels ADD COLUMN partial INTEGER NOT NULL DEFAULT 0;
DROP VIEW request_states;
CREATE VIEW request_states AS
SELECT requests.rowid AS position, requests.*, CASE
    WHEN label IS NOT NULL AND (withdrawn OR NOT partial) THEN 'answered'
    WHEN labels.image IS NOT NULL AND NOT partial THEN 'skipped'
    WHEN withdrawn THEN 'withdrawn'
    WHEN NOT EXISTS (SELECT 1 FROM files WHERE files.image = requests.image) THEN 'gone'
    ELSE 'open' END AS state
FROM requests LEFT JOIN labels USING (image);
-- Labels that no reader gave. They are no answers, so they end no request and overrule nobody.
CREATE TABLE weak_labels (
    number INTEGER PRIMARY KEY, image TEXT NOT NULL REFERENCES images, label TEXT, marks TEXT,
    confidence REAL NOT NULL, source TEXT NOT NULL, at TEXT NOT NULL
);
CREATE INDEX weak_labels_by_image ON weak_labels (image);
"""
