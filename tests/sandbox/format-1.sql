-- A sandbox as format 1 wrote it. Never regenerate this: every later release must still open it.
-- Its messages were published far in the future, so they do not expire.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE backlog (
        subscription INTEGER, message INTEGER, attempts INTEGER DEFAULT 0, lease INTEGER DEFAULT 0,
        due REAL DEFAULT 0, acked INTEGER DEFAULT 0, PRIMARY KEY (subscription, message)
    ) WITHOUT ROWID;
INSERT INTO "backlog" VALUES(1000000000000001,1000000000000003,0,0,0.0,0);
INSERT INTO "backlog" VALUES(1000000000000001,1000000000000004,0,0,0.0,0);
CREATE TABLE documents (kind TEXT, name TEXT, body TEXT NOT NULL, PRIMARY KEY (kind, name));
INSERT INTO "documents" VALUES('project numbers','258442626122','"acme-prod"');
INSERT INTO "documents" VALUES('Topic','projects/acme-prod/topics/orders','{"settings": "CiBwcm9qZWN0cy9hY21lLXByb2QvdG9waWNzL29yZGVycw==", "uid": 1000000000000000, "topic_uid": 0, "keeps_from": 0, "used": 0, "seek": null}');
INSERT INTO "documents" VALUES('Subscription','projects/acme-prod/subscriptions/reader','{"settings": "Cidwcm9qZWN0cy9hY21lLXByb2Qvc3Vic2NyaXB0aW9ucy9yZWFkZXISIHByb2plY3RzL2FjbWUtcHJvZC90b3BpY3Mvb3JkZXJzIgAoPEIECID1JFABWgCAAQE=", "uid": 1000000000000001, "topic_uid": 1000000000000000, "keeps_from": 1000000000000002, "used": 4321791946.5368805, "seek": null}');
INSERT INTO "documents" VALUES('policies','projects/acme-prod/topics/orders','{"bindings": [{"role": "roles/pubsub.publisher", "members": ["user:stranger@example.com"]}], "auditConfigs": null, "earlier": [], "etag": "B3PUiSTOJds="}');
INSERT INTO "documents" VALUES('accounts','orders-cdc@acme-prod.iam.gserviceaccount.com','{"name": "projects/acme-prod/serviceAccounts/orders-cdc@acme-prod.iam.gserviceaccount.com", "projectId": "acme-prod", "uniqueId": "166562674850191353944", "email": "orders-cdc@acme-prod.iam.gserviceaccount.com", "etag": "MDEwMjE5MjA=", "oauth2ClientId": "166562674850191353944", "known_from": 4321791946.542078, "displayName": "", "description": ""}');
INSERT INTO "documents" VALUES('counters','id','1000000000000005');
CREATE TABLE messages (
        id INTEGER PRIMARY KEY, topic INTEGER NOT NULL, published INTEGER NOT NULL, key TEXT NOT NULL,
        body BLOB NOT NULL
    );
INSERT INTO "messages" VALUES(1000000000000002,1000000000000000,4321791946544126,'a',X'0A01312A0161');
INSERT INTO "messages" VALUES(1000000000000003,1000000000000000,4321791946544126,'a',X'0A01322A0161');
INSERT INTO "messages" VALUES(1000000000000004,1000000000000000,4321791946544126,'a',X'0A01332A0161');
CREATE TABLE objects (
        bucket TEXT, name TEXT, generation INTEGER NOT NULL, details TEXT NOT NULL, body BLOB NOT NULL,
        PRIMARY KEY (bucket, name)
    );
CREATE TABLE snapshot_backlog (snapshot INTEGER, message INTEGER, PRIMARY KEY (snapshot, message)) WITHOUT ROWID;
CREATE INDEX messages_by_topic ON messages (topic);
COMMIT;
