"""What format 3 adds for cases of several files or frames. It is part of a step in `schema`."""

CASES = """
-- `own` is the image that the file holds, and `image` becomes the case that it belongs to. For a
-- lone image they are equal. `image` is NULL until the file is grouped, or if it is left out.
ALTER TABLE files ADD COLUMN own TEXT;
UPDATE files SET own = image;
CREATE INDEX files_by_own ON files (own);
ALTER TABLE files ADD COLUMN left_out TEXT;
-- As in `data.acquisition`.
ALTER TABLE images ADD COLUMN acquisition TEXT NOT NULL DEFAULT '{}';
ALTER TABLE images ADD COLUMN series TEXT NOT NULL DEFAULT '';
-- NULL while the row is a case itself. Otherwise the case that it has become part of, or ''.
ALTER TABLE images ADD COLUMN joined TEXT;
CREATE INDEX images_by_case ON images (joined) WHERE joined IS NOT NULL;
-- Joining looks up the answers of thousands of images that have not been undone.
CREATE INDEX answers_undone ON answers (undoes) WHERE undoes IS NOT NULL;
-- The cases that are no lone image. Each also has a row in `images`. See `store.cases`.
CREATE TABLE cases (
    image TEXT PRIMARY KEY REFERENCES images, key TEXT NOT NULL, name TEXT NOT NULL,
    layout TEXT NOT NULL, links TEXT NOT NULL, signature TEXT NOT NULL,
    members TEXT NOT NULL, size INTEGER NOT NULL,
    accepted_members TEXT NOT NULL, accepted_size INTEGER NOT NULL,
    conflict TEXT, changed_after INTEGER NOT NULL DEFAULT 0
);
-- What sheets have said of a file's case and part.
CREATE TABLE sheet_cases (
    image TEXT NOT NULL, path TEXT NOT NULL, name TEXT NOT NULL, part TEXT NOT NULL,
    PRIMARY KEY (image, path)
);
-- The settings that the files were last grouped by. It is empty while grouping is due.
CREATE TABLE grouped_by (settings TEXT NOT NULL);
"""
