SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.api_keys (
    id text NOT NULL,
    team_id text NOT NULL,
    sha256 text NOT NULL,
    hint text NOT NULL,
    created_at bigint NOT NULL
);
CREATE TABLE public.build_layers (
    id text NOT NULL,
    team_id text NOT NULL,
    key text NOT NULL,
    env json NOT NULL,
    warning text,
    created_at bigint NOT NULL,
    used_at bigint NOT NULL
);
CREATE TABLE public.build_logs (
    id bigint NOT NULL,
    build_id text NOT NULL,
    "time" bigint NOT NULL,
    level integer NOT NULL,
    step text,
    message text NOT NULL
);
CREATE SEQUENCE public.build_logs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.build_logs_id_seq OWNED BY public.build_logs.id;
CREATE TABLE public.build_orders (
    build_id text NOT NULL,
    "order" json NOT NULL
);
CREATE TABLE public.builds (
    id text NOT NULL,
    template_id text NOT NULL,
    status text NOT NULL,
    size json NOT NULL,
    created_at bigint NOT NULL,
    finished_at bigint,
    failure json,
    defaults json NOT NULL,
    has_memory boolean NOT NULL,
    sandbox_id text,
    inheritance json,
    node_id text
);
CREATE TABLE public.cluster_facts (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.doomed_objects (
    key text NOT NULL
);
CREATE TABLE public.egress_audit (
    id bigint NOT NULL,
    "time" bigint NOT NULL,
    team_id text NOT NULL,
    sandbox_id text NOT NULL,
    kind text NOT NULL,
    verdict text NOT NULL,
    rule text NOT NULL,
    name text,
    address text,
    port integer,
    sent bigint NOT NULL,
    received bigint NOT NULL,
    secrets json NOT NULL
);
CREATE SEQUENCE public.egress_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.egress_audit_id_seq OWNED BY public.egress_audit.id;
CREATE TABLE public.nodes (
    id text NOT NULL,
    name text NOT NULL,
    host text NOT NULL,
    port integer NOT NULL,
    cpu_model text NOT NULL,
    lease integer NOT NULL,
    beat bigint NOT NULL,
    phase text NOT NULL,
    vacancies integer NOT NULL,
    load double precision NOT NULL,
    promised integer NOT NULL,
    warm json NOT NULL,
    cached json NOT NULL
);
CREATE TABLE public.object_needs (
    key text NOT NULL,
    needs text NOT NULL
);
CREATE TABLE public.objects (
    key text NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    manifest json,
    sha256 text,
    created_at bigint NOT NULL,
    held_until bigint NOT NULL
);
CREATE TABLE public.receipts (
    writer text NOT NULL,
    last_write text NOT NULL,
    "time" bigint NOT NULL
);
CREATE TABLE public.sandbox_events (
    team_id text NOT NULL,
    number bigint NOT NULL,
    "time" bigint NOT NULL,
    sandbox_id text NOT NULL,
    state text NOT NULL,
    previous text
);
CREATE TABLE public.sandbox_logs (
    id bigint NOT NULL,
    "time" bigint NOT NULL,
    team_id text NOT NULL,
    sandbox_id text NOT NULL,
    level integer NOT NULL,
    message text NOT NULL
);
CREATE SEQUENCE public.sandbox_logs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sandbox_logs_id_seq OWNED BY public.sandbox_logs.id;
CREATE TABLE public.sandbox_metadata (
    sandbox_id text NOT NULL,
    key text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.sandboxes (
    id text NOT NULL,
    team_id text NOT NULL,
    state text NOT NULL,
    template_id text NOT NULL,
    alias text NOT NULL,
    cpus integer NOT NULL,
    memory_mb integer NOT NULL,
    disk_mb integer NOT NULL,
    defaults json NOT NULL,
    env json NOT NULL,
    egress json NOT NULL,
    ingress json NOT NULL,
    lifecycle json NOT NULL,
    token_key integer NOT NULL,
    started_at bigint NOT NULL,
    ends_at bigint NOT NULL,
    pause json,
    expires_at bigint,
    request_key text,
    request_digest text,
    node_id text,
    stored text,
    version bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.secrets (
    id text NOT NULL,
    scope text NOT NULL,
    sandbox_id text,
    name text NOT NULL,
    version integer NOT NULL,
    sealed bytea,
    file text,
    random_reference text,
    hosts json NOT NULL,
    headers json NOT NULL,
    metadata json NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL
);
CREATE TABLE public.tags (
    id bigint NOT NULL,
    template_id text NOT NULL,
    build_id text NOT NULL,
    tag text NOT NULL,
    created_at bigint NOT NULL
);
CREATE SEQUENCE public.tags_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tags_id_seq OWNED BY public.tags.id;
CREATE TABLE public.teams (
    id text NOT NULL,
    name text NOT NULL,
    quota json DEFAULT '{}'::json NOT NULL
);
CREATE TABLE public.templates (
    id text NOT NULL,
    team_id text NOT NULL,
    name text,
    public boolean NOT NULL,
    created_at bigint NOT NULL,
    spawn_count bigint NOT NULL,
    last_spawned_at bigint
);
ALTER TABLE ONLY public.build_logs ALTER COLUMN id SET DEFAULT nextval('public.build_logs_id_seq'::regclass);
ALTER TABLE ONLY public.egress_audit ALTER COLUMN id SET DEFAULT nextval('public.egress_audit_id_seq'::regclass);
ALTER TABLE ONLY public.sandbox_logs ALTER COLUMN id SET DEFAULT nextval('public.sandbox_logs_id_seq'::regclass);
ALTER TABLE ONLY public.tags ALTER COLUMN id SET DEFAULT nextval('public.tags_id_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('3');
INSERT INTO public.api_keys VALUES ('key_1a07c00d9ed4', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', '6d433e7524407547e3c21008795356b795e90473fe7b2f1b11c8d3df67f8e7fd', 'e2b_75...227f', 1798561552497);
INSERT INTO public.api_keys VALUES ('key_060bfe6d3f3f', '38ef67e4-5705-483f-bf5c-9127b3c9bdf7', 'd719cecee426fafe49536d00b5453b4411b872c9393dd2341c8dbd6d02d308fc', 'e2b_fa...6aa0', 1798561559906);
INSERT INTO public.build_layers VALUES ('ivy0hoc9a42j8z2q2gl2m', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'fddd81e4e4256cfad6a7095947e0d4200aa1371344e77ea8993cf0004e716f71', '{}', NULL, 1798561566034, 1798561566034);
INSERT INTO public.build_layers VALUES ('iut2p37eb2kmp7a7xlkdt', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', '5af4d5eeb381aa61f271b1156cf06c6a6aef013719741368feb9d7479b123bb0', '{}', NULL, 1798561566096, 1798561566096);
INSERT INTO public.build_layers VALUES ('ivs8u19j3ns36k4s1l2bc', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'da4b35225e8cd3e2864dadaccacfa688c12b4bacff830387b3f4a4ddfd1d1216', '{}', NULL, 1798561566166, 1798561566166);
INSERT INTO public.build_layers VALUES ('i4kla7hp6tmisllf6mqjl', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', '5beb96b2242bf7f6807c4b4d9b6ba22433a5b370d8eabd96d04e7f759524de96', '{}', NULL, 1798561566844, 1798561566844);
INSERT INTO public.build_logs VALUES (1, 'b012f8bb-c0b8-459c-ab4d-d40b2695aad6', 1798561565487, 20, 'base', 'FROM TEMPLATE base');
INSERT INTO public.build_logs VALUES (2, 'b012f8bb-c0b8-459c-ab4d-d40b2695aad6', 1798561565523, 20, '1', '[1/2] RUN 
    cd /etc/ssl/certs && shred --iterations=0 --zero ca-certificates.crt &&
    cp /usr/local/share/ca-certificates/space.crt ca-certificates.crt');
INSERT INTO public.build_logs VALUES (3, 'b012f8bb-c0b8-459c-ab4d-d40b2695aad6', 1798561566085, 20, '2', '[2/2] RUN echo by the build > built');
INSERT INTO public.build_logs VALUES (4, 'b012f8bb-c0b8-459c-ab4d-d40b2695aad6', 1798561566142, 20, 'finalize', 'Handing files over to user');
INSERT INTO public.build_logs VALUES (5, 'b012f8bb-c0b8-459c-ab4d-d40b2695aad6', 1798561566248, 20, 'finalize', 'Starting: touch /dev/shm/up; exec sleep infinity');
INSERT INTO public.build_logs VALUES (6, 'b012f8bb-c0b8-459c-ab4d-d40b2695aad6', 1798561578533, 20, 'finalize', 'Built built in 13.0 s.');
INSERT INTO public.builds VALUES ('b012f8bb-c0b8-459c-ab4d-d40b2695aad6', 'tkbeosxkc7zgf7bqg9rol', 'ready', '{"cpus": 1, "memory_mb": 256, "disk_mb": 128}', 1798561565242, 1798561578537, NULL, '{"user": "user", "cwd": null, "env": {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}, "build_env": {}, "startup": {"start": "touch /dev/shm/up; exec sleep infinity", "ready": "[ -f /dev/shm/up ]", "user": "user", "cwd": null, "env": {}}}', false, NULL, NULL, 'nce5150f162aa70de');
INSERT INTO public.builds VALUES ('f12accf5-6e3a-4485-ab86-cc00360afde2', 'tvy28yiggmfo09wa4vn94', 'ready', '{"cpus": 2, "memory_mb": 256, "disk_mb": 64}', 1798561582073, 1798561582073, NULL, '{"user": "user", "cwd": null, "env": {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}, "build_env": {}, "startup": null}', false, 'iascfvgwiaziieuhz9h4w', '{"env": {"GREETING": "hello"}, "egress": {"internet": null, "allow": ["a.test"], "deny": ["0.0.0.0/0"], "dns_servers": null, "rules": {"a.test": {"Authorization": "${e2b.secrets.token}"}}, "proxy": null}, "ingress": {"public": true, "loopback": true, "host_mask": null, "https_ports": []}}', NULL);
INSERT INTO public.cluster_facts VALUES ('--cluster-key', '8dc435367e71982fae319ca9bcfc15eb325a59ff75671f1b4af4da065b0f517e');
INSERT INTO public.cluster_facts VALUES ('--runtime', 'container');
INSERT INTO public.cluster_facts VALUES ('--bucket', 's3://space/tests');
INSERT INTO public.egress_audit VALUES (1, 1798561580117, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 'dns', 'allowed', 'allow a.test', 'a.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (2, 1798561580140, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 'tls', 'allowed', 'allow a.test', 'a.test', '203.0.113.10', 443, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (3, 1798561580199, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 'http', 'allowed', 'allow a.test', 'a.test', '203.0.113.10', 443, 0, 0, '["token"]');
INSERT INTO public.egress_audit VALUES (4, 1798561580209, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 'tls', 'closed', 'allow a.test', 'a.test', '203.0.113.10', 443, 1925, 1855, '[]');
INSERT INTO public.egress_audit VALUES (5, 1798561580251, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 'dns', 'refused', 'deny 0.0.0.0/0', 'b.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (6, 1798561580251, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 'dns', 'refused', 'deny 0.0.0.0/0', 'b.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (7, 1798561580994, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 'dns', 'allowed', 'allow a.test', 'a.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (8, 1798561580999, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 'tls', 'allowed', 'allow a.test', 'a.test', '203.0.113.10', 443, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (9, 1798561581042, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 'http', 'allowed', 'allow a.test', 'a.test', '203.0.113.10', 443, 0, 0, '["token"]');
INSERT INTO public.egress_audit VALUES (10, 1798561581052, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 'tls', 'closed', 'allow a.test', 'a.test', '203.0.113.10', 443, 1877, 1833, '[]');
INSERT INTO public.egress_audit VALUES (11, 1798561581100, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 'dns', 'refused', 'deny 0.0.0.0/0', 'b.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (12, 1798561581100, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 'dns', 'refused', 'deny 0.0.0.0/0', 'b.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (13, 1798561581798, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 'dns', 'allowed', 'allow a.test', 'a.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (14, 1798561581801, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 'tls', 'allowed', 'allow a.test', 'a.test', '203.0.113.10', 443, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (15, 1798561581864, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 'http', 'allowed', 'allow a.test', 'a.test', '203.0.113.10', 443, 0, 0, '["token"]');
INSERT INTO public.egress_audit VALUES (16, 1798561581873, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 'tls', 'closed', 'allow a.test', 'a.test', '203.0.113.10', 443, 1877, 1834, '[]');
INSERT INTO public.egress_audit VALUES (17, 1798561581925, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 'dns', 'refused', 'deny 0.0.0.0/0', 'b.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.egress_audit VALUES (18, 1798561581928, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 'dns', 'refused', 'deny 0.0.0.0/0', 'b.test', NULL, NULL, 0, 0, '[]');
INSERT INTO public.object_needs VALUES ('builds/b012f8bb-c0b8-459c-ab4d-d40b2695aad6/0366e83c9104431f', 'blobs/i4kla7hp6tmisllf6mqjl-d/dce83b284e0823b8');
INSERT INTO public.object_needs VALUES ('builds/b012f8bb-c0b8-459c-ab4d-d40b2695aad6/0366e83c9104431f', 'blobs/f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9/fe7192cd64a75fe2');
INSERT INTO public.object_needs VALUES ('builds/f12accf5-6e3a-4485-ab86-cc00360afde2/5216f550c0e36b1f', 'blobs/f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9/fe7192cd64a75fe2');
INSERT INTO public.object_needs VALUES ('suspended/ikjv11thdygqdja1axrbn/adc84bdc5a56cc54', 'blobs/f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9/fe7192cd64a75fe2');
INSERT INTO public.object_needs VALUES ('suspended/ie6vxk42wqtt8rb524tu8/b4cce389c9f525ed', 'blobs/f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9/fe7192cd64a75fe2');
INSERT INTO public.object_needs VALUES ('suspended/iascfvgwiaziieuhz9h4w/547a459f00dc0e76', 'blobs/f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9/fe7192cd64a75fe2');
INSERT INTO public.objects VALUES ('blobs/f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9/fe7192cd64a75fe2', 'blobs', 'f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9', NULL, '4477f19ddb4558b39889532776c3a882be9943cd6e285a13790a3abd43625738', 1798561566988, 1798647978420);
INSERT INTO public.objects VALUES ('blobs/i4kla7hp6tmisllf6mqjl-d/dce83b284e0823b8', 'blobs', 'i4kla7hp6tmisllf6mqjl-d', NULL, '5a53021a474bb8301e2484626b3a21c57a8faf1bbc64f36a4179081fbf295b4a', 1798561578434, 1798647978471);
INSERT INTO public.objects VALUES ('builds/b012f8bb-c0b8-459c-ab4d-d40b2695aad6/0366e83c9104431f', 'builds', 'b012f8bb-c0b8-459c-ab4d-d40b2695aad6', '{"format": 1, "files": {"template.ext4": "f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9", "basis.ext4": "i4kla7hp6tmisllf6mqjl-d"}, "vm": null}', 'a9c4c87eaf10fa577f8cf3ad0296a765a64020e46d4680a036e9292807d53359', 1798561578477, 1798562178488);
INSERT INTO public.objects VALUES ('builds/f12accf5-6e3a-4485-ab86-cc00360afde2/5216f550c0e36b1f', 'builds', 'f12accf5-6e3a-4485-ab86-cc00360afde2', '{"format": 1, "files": {"template.ext4": "f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9"}, "vm": null}', '963bebdae252875c8362285db80f3c213ace62e30874a00cc02cdeaa0c724b71', 1798561582219, 1798562182266);
INSERT INTO public.objects VALUES ('suspended/ikjv11thdygqdja1axrbn/adc84bdc5a56cc54', 'suspended', 'ikjv11thdygqdja1axrbn', '{"format": 1, "files": {"template.ext4": "f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9"}, "vm": null}', 'f81c325f84156ef2c9398c8b5ab72b1566f85105c566cf8b2e29bafcfbfd0faa', 1798561582652, 1798562182670);
INSERT INTO public.objects VALUES ('suspended/ie6vxk42wqtt8rb524tu8/b4cce389c9f525ed', 'suspended', 'ie6vxk42wqtt8rb524tu8', '{"format": 1, "files": {"template.ext4": "f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9"}, "vm": null}', '7eb70fbcb2a361af08671138046a4a8cbd039f65d32b8496f0b47c4d25e9f5e6', 1798561583169, 1798562183203);
INSERT INTO public.objects VALUES ('suspended/iascfvgwiaziieuhz9h4w/547a459f00dc0e76', 'suspended', 'iascfvgwiaziieuhz9h4w', '{"format": 1, "files": {"template.ext4": "f5218bc3b70454ab10b9bba169147e9945e35f8c04e4ffdd8593c248f3a721f9"}, "vm": null}', 'a39fb8130980f19fc7beba3fca0d644f8232e698a8d3176a2babc12155bea32d', 1798561583262, 1798562183351);
INSERT INTO public.receipts VALUES ('47d2c0fbad310daa-139697870337728', '7906f79c2beb04dd', 1798561559908);
INSERT INTO public.receipts VALUES ('28798c25d8ac8f32-139645882988224', '91409a023b24df2a', 1798561564333);
INSERT INTO public.receipts VALUES ('d09d295531d045b0-140490838099648', 'f9696d26cf885ddc', 1798561583289);
INSERT INTO public.receipts VALUES ('d09d295531d045b0-140491235514048', '89879111a7c9a9b3', 1798561583295);
INSERT INTO public.receipts VALUES ('d09d295531d045b0-140491209287360', '636ccca2baeba493', 1798561583359);
INSERT INTO public.receipts VALUES ('d09d295531d045b0-140490863277760', 'dc52c2052013f2a2', 1798561583424);
INSERT INTO public.receipts VALUES ('74866287a8479af0-140491217680064', 'b1fceae789b8b469', 1798561586705);
INSERT INTO public.receipts VALUES ('612e72c30c8bf481-140583007942336', '2658846a56971cd5', 1798561578827);
INSERT INTO public.receipts VALUES ('612e72c30c8bf481-140582991156928', 'eea6592a91006bd7', 1798561581131);
INSERT INTO public.sandbox_events VALUES ('6a71136c-8de7-42e2-8426-5e8afcaab2ad', 1, 1798561579756, 'iascfvgwiaziieuhz9h4w', 'running', NULL);
INSERT INTO public.sandbox_events VALUES ('6a71136c-8de7-42e2-8426-5e8afcaab2ad', 2, 1798561580710, 'ie6vxk42wqtt8rb524tu8', 'running', NULL);
INSERT INTO public.sandbox_events VALUES ('6a71136c-8de7-42e2-8426-5e8afcaab2ad', 3, 1798561581462, 'ikjv11thdygqdja1axrbn', 'running', NULL);
INSERT INTO public.sandbox_events VALUES ('6a71136c-8de7-42e2-8426-5e8afcaab2ad', 4, 1798561582580, 'ie6vxk42wqtt8rb524tu8', 'paused', 'running');
INSERT INTO public.sandbox_events VALUES ('6a71136c-8de7-42e2-8426-5e8afcaab2ad', 5, 1798561582678, 'ikjv11thdygqdja1axrbn', 'suspended', 'running');
INSERT INTO public.sandbox_events VALUES ('6a71136c-8de7-42e2-8426-5e8afcaab2ad', 6, 1798561583224, 'ie6vxk42wqtt8rb524tu8', 'suspended', 'paused');
INSERT INTO public.sandbox_logs VALUES (1, 1798561579756, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Started from base. The warm pool had none ready.');
INSERT INTO public.sandbox_logs VALUES (2, 1798561579815, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 8 started.');
INSERT INTO public.sandbox_logs VALUES (3, 1798561579842, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 8 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (4, 1798561579921, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 10 started.');
INSERT INTO public.sandbox_logs VALUES (5, 1798561579948, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 10 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (6, 1798561579974, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 13 started.');
INSERT INTO public.sandbox_logs VALUES (7, 1798561579980, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 13 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (8, 1798561580026, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 14 started.');
INSERT INTO public.sandbox_logs VALUES (9, 1798561580214, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 14 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (10, 1798561580231, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 16 started.');
INSERT INTO public.sandbox_logs VALUES (11, 1798561580268, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 16 ended with status 6.');
INSERT INTO public.sandbox_logs VALUES (12, 1798561580710, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Started from base. The warm pool had none ready.');
INSERT INTO public.sandbox_logs VALUES (13, 1798561580744, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 8 started.');
INSERT INTO public.sandbox_logs VALUES (14, 1798561580762, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 8 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (15, 1798561580853, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 10 started.');
INSERT INTO public.sandbox_logs VALUES (16, 1798561580870, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 10 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (17, 1798561580910, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 13 started.');
INSERT INTO public.sandbox_logs VALUES (18, 1798561580918, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 13 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (19, 1798561580963, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 14 started.');
INSERT INTO public.sandbox_logs VALUES (20, 1798561581057, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 14 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (21, 1798561581075, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 16 started.');
INSERT INTO public.sandbox_logs VALUES (22, 1798561581113, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 16 ended with status 6.');
INSERT INTO public.sandbox_logs VALUES (23, 1798561581462, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Started from base. The warm pool had none ready.');
INSERT INTO public.sandbox_logs VALUES (24, 1798561581532, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 8 started.');
INSERT INTO public.sandbox_logs VALUES (25, 1798561581560, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 8 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (26, 1798561581644, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 10 started.');
INSERT INTO public.sandbox_logs VALUES (27, 1798561581657, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 10 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (28, 1798561581697, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 13 started.');
INSERT INTO public.sandbox_logs VALUES (29, 1798561581706, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 13 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (30, 1798561581753, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 14 started.');
INSERT INTO public.sandbox_logs VALUES (31, 1798561581877, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 14 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (32, 1798561581900, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 16 started.');
INSERT INTO public.sandbox_logs VALUES (33, 1798561581940, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 16 ended with status 6.');
INSERT INTO public.sandbox_logs VALUES (34, 1798561582332, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Snapshot kept was taken.');
INSERT INTO public.sandbox_logs VALUES (35, 1798561582332, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 30, 'A container''s snapshots and forks carry files only: no memory or processes.');
INSERT INTO public.sandbox_logs VALUES (36, 1798561582385, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 18 started.');
INSERT INTO public.sandbox_logs VALUES (37, 1798561582438, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Process 18 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (38, 1798561582448, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 18 started.');
INSERT INTO public.sandbox_logs VALUES (39, 1798561582496, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Process 18 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (40, 1798561582513, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 18 started.');
INSERT INTO public.sandbox_logs VALUES (41, 1798561582538, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Process 18 ended with status 0.');
INSERT INTO public.sandbox_logs VALUES (42, 1798561582581, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Paused. A container stays frozen in memory, which a restart of the host loses.');
INSERT INTO public.sandbox_logs VALUES (43, 1798561582678, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ikjv11thdygqdja1axrbn', 20, 'Paused with its files alone.');
INSERT INTO public.sandbox_logs VALUES (44, 1798561583224, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'ie6vxk42wqtt8rb524tu8', 20, 'Its memory was dropped.');
INSERT INTO public.sandbox_logs VALUES (45, 1798561583362, '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'iascfvgwiaziieuhz9h4w', 20, 'Moving to another node, with its files alone.');
INSERT INTO public.sandbox_metadata VALUES ('iascfvgwiaziieuhz9h4w', 'owner', 'é');
INSERT INTO public.sandbox_metadata VALUES ('iascfvgwiaziieuhz9h4w', 'was', 'running');
INSERT INTO public.sandbox_metadata VALUES ('ie6vxk42wqtt8rb524tu8', 'owner', 'é');
INSERT INTO public.sandbox_metadata VALUES ('ie6vxk42wqtt8rb524tu8', 'was', 'paused');
INSERT INTO public.sandbox_metadata VALUES ('ikjv11thdygqdja1axrbn', 'owner', 'é');
INSERT INTO public.sandbox_metadata VALUES ('ikjv11thdygqdja1axrbn', 'was', 'suspended');
INSERT INTO public.sandboxes VALUES ('ikjv11thdygqdja1axrbn', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'suspended', 'base', 'base', 2, 256, 64, '{"user": "user", "cwd": null, "env": {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}, "build_env": {}, "startup": null}', '{"GREETING": "hello"}', '{"internet": null, "allow": ["a.test"], "deny": ["0.0.0.0/0"], "dns_servers": null, "rules": {"a.test": {"Authorization": "${e2b.secrets.token}"}}, "proxy": null}', '{"public": true, "loopback": true, "host_mask": null, "https_ports": []}', '{"timeout": 7200, "on_timeout": "pause", "keep_memory": true, "auto_resume": false, "retention": null}', 1, 1798561581450, 1798561582676, '{"memory": false, "unresponsive": false}', NULL, NULL, NULL, NULL, 'suspended/ikjv11thdygqdja1axrbn/adc84bdc5a56cc54', 2);
INSERT INTO public.sandboxes VALUES ('ie6vxk42wqtt8rb524tu8', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'suspended', 'base', 'base', 2, 256, 64, '{"user": "user", "cwd": null, "env": {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}, "build_env": {}, "startup": null}', '{"GREETING": "hello"}', '{"internet": null, "allow": ["a.test"], "deny": ["0.0.0.0/0"], "dns_servers": null, "rules": {"a.test": {"Authorization": "${e2b.secrets.token}"}}, "proxy": null}', '{"public": true, "loopback": true, "host_mask": null, "https_ports": []}', '{"timeout": 7200, "on_timeout": "pause", "keep_memory": true, "auto_resume": false, "retention": null}', 1, 1798561580705, 1798561582578, '{"memory": false, "unresponsive": false}', NULL, NULL, NULL, NULL, 'suspended/ie6vxk42wqtt8rb524tu8/b4cce389c9f525ed', 3);
INSERT INTO public.sandboxes VALUES ('iascfvgwiaziieuhz9h4w', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'moving', 'base', 'base', 2, 256, 64, '{"user": "user", "cwd": null, "env": {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}, "build_env": {}, "startup": null}', '{"GREETING": "hello"}', '{"internet": null, "allow": ["a.test"], "deny": ["0.0.0.0/0"], "dns_servers": null, "rules": {"a.test": {"Authorization": "${e2b.secrets.token}"}}, "proxy": null}', '{"public": true, "loopback": true, "host_mask": null, "https_ports": []}', '{"timeout": 7200, "on_timeout": "pause", "keep_memory": true, "auto_resume": false, "retention": null}', 1, 1798561579747, 1798561603117, '{"memory": false, "unresponsive": false}', NULL, NULL, NULL, NULL, 'suspended/iascfvgwiaziieuhz9h4w/547a459f00dc0e76', 3);
INSERT INTO public.secrets VALUES ('sec_bb8a57704012309747798660', 'team:6a71136c-8de7-42e2-8426-5e8afcaab2ad', NULL, 'token', 1, '\x00000001a13a1b4e024c97a119238e2611d3b509ce9bcddc4c4f5c24612efce05f33a64cd901', NULL, NULL, '[]', '[]', '{}', 1798561565146, 1798561565146);
INSERT INTO public.tags VALUES (1, 'tkbeosxkc7zgf7bqg9rol', 'b012f8bb-c0b8-459c-ab4d-d40b2695aad6', 'default', 1798561565284);
INSERT INTO public.tags VALUES (3, 'tvy28yiggmfo09wa4vn94', 'f12accf5-6e3a-4485-ab86-cc00360afde2', 'v1', 1798561582299);
INSERT INTO public.teams VALUES ('6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'default', '{}');
INSERT INTO public.teams VALUES ('38ef67e4-5705-483f-bf5c-9127b3c9bdf7', 'zoo', '{"running": 7}');
INSERT INTO public.templates VALUES ('tkbeosxkc7zgf7bqg9rol', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'built', false, 1798561565259, 0, NULL);
INSERT INTO public.templates VALUES ('tvy28yiggmfo09wa4vn94', '6a71136c-8de7-42e2-8426-5e8afcaab2ad', 'kept', false, 1798561582286, 0, NULL);
SELECT pg_catalog.setval('public.build_logs_id_seq', 6, true);
SELECT pg_catalog.setval('public.egress_audit_id_seq', 18, true);
SELECT pg_catalog.setval('public.sandbox_logs_id_seq', 45, true);
SELECT pg_catalog.setval('public.tags_id_seq', 3, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_sha256_key UNIQUE (sha256);
ALTER TABLE ONLY public.build_layers
    ADD CONSTRAINT build_layers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.build_logs
    ADD CONSTRAINT build_logs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.build_orders
    ADD CONSTRAINT build_orders_pkey PRIMARY KEY (build_id);
ALTER TABLE ONLY public.builds
    ADD CONSTRAINT builds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.cluster_facts
    ADD CONSTRAINT cluster_facts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.doomed_objects
    ADD CONSTRAINT doomed_objects_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.egress_audit
    ADD CONSTRAINT egress_audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.object_needs
    ADD CONSTRAINT object_needs_pkey PRIMARY KEY (key, needs);
ALTER TABLE ONLY public.objects
    ADD CONSTRAINT objects_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY public.sandbox_events
    ADD CONSTRAINT sandbox_events_pkey PRIMARY KEY (team_id, number);
ALTER TABLE ONLY public.sandbox_logs
    ADD CONSTRAINT sandbox_logs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sandbox_metadata
    ADD CONSTRAINT sandbox_metadata_pkey PRIMARY KEY (sandbox_id, key);
ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tags
    ADD CONSTRAINT tags_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.teams
    ADD CONSTRAINT teams_name_key UNIQUE (name);
ALTER TABLE ONLY public.teams
    ADD CONSTRAINT teams_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.templates
    ADD CONSTRAINT templates_pkey PRIMARY KEY (id);
CREATE INDEX build_layers_by_key ON public.build_layers USING btree (team_id, key);
CREATE INDEX build_logs_by_build ON public.build_logs USING btree (build_id, id);
CREATE INDEX egress_audit_by_sandbox ON public.egress_audit USING btree (sandbox_id, id);
CREATE INDEX egress_audit_by_team ON public.egress_audit USING btree (team_id, id);
CREATE INDEX ix_builds_status ON public.builds USING btree (status);
CREATE INDEX ix_builds_template_id ON public.builds USING btree (template_id);
CREATE INDEX ix_egress_audit_time ON public.egress_audit USING btree ("time");
CREATE INDEX ix_object_needs_needs ON public.object_needs USING btree (needs);
CREATE INDEX ix_sandbox_logs_time ON public.sandbox_logs USING btree ("time");
CREATE INDEX ix_secrets_sandbox_id ON public.secrets USING btree (sandbox_id);
CREATE INDEX ix_tags_build_id ON public.tags USING btree (build_id);
CREATE INDEX ix_tags_template_id ON public.tags USING btree (template_id);
CREATE INDEX objects_by_name ON public.objects USING btree (kind, name);
CREATE INDEX sandbox_logs_by_sandbox ON public.sandbox_logs USING btree (sandbox_id, team_id, id);
CREATE INDEX sandbox_logs_by_team ON public.sandbox_logs USING btree (team_id, id);
CREATE INDEX sandboxes_by_node ON public.sandboxes USING btree (node_id, state, expires_at);
CREATE UNIQUE INDEX sandboxes_by_request ON public.sandboxes USING btree (team_id, request_key);
CREATE INDEX sandboxes_by_state ON public.sandboxes USING btree (team_id, state);
CREATE INDEX sandboxes_by_stored ON public.sandboxes USING btree (stored);
CREATE INDEX sandboxes_by_team ON public.sandboxes USING btree (team_id, started_at, id);
CREATE UNIQUE INDEX secrets_by_name ON public.secrets USING btree (scope, name);
CREATE UNIQUE INDEX templates_by_name ON public.templates USING btree (name, team_id);
CREATE INDEX templates_by_team ON public.templates USING btree (team_id, created_at);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id);
ALTER TABLE ONLY public.build_layers
    ADD CONSTRAINT build_layers_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id);
ALTER TABLE ONLY public.build_logs
    ADD CONSTRAINT build_logs_build_id_fkey FOREIGN KEY (build_id) REFERENCES public.builds(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.builds
    ADD CONSTRAINT builds_template_id_fkey FOREIGN KEY (template_id) REFERENCES public.templates(id);
ALTER TABLE ONLY public.egress_audit
    ADD CONSTRAINT egress_audit_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id);
ALTER TABLE ONLY public.object_needs
    ADD CONSTRAINT object_needs_key_fkey FOREIGN KEY (key) REFERENCES public.objects(key) ON DELETE CASCADE;
ALTER TABLE ONLY public.object_needs
    ADD CONSTRAINT object_needs_needs_fkey FOREIGN KEY (needs) REFERENCES public.objects(key);
ALTER TABLE ONLY public.sandbox_events
    ADD CONSTRAINT sandbox_events_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id);
ALTER TABLE ONLY public.sandbox_logs
    ADD CONSTRAINT sandbox_logs_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id);
ALTER TABLE ONLY public.sandbox_metadata
    ADD CONSTRAINT sandbox_metadata_sandbox_id_fkey FOREIGN KEY (sandbox_id) REFERENCES public.sandboxes(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_node_id_fkey FOREIGN KEY (node_id) REFERENCES public.nodes(id);
ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_stored_fkey FOREIGN KEY (stored) REFERENCES public.objects(key);
ALTER TABLE ONLY public.sandboxes
    ADD CONSTRAINT sandboxes_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id);
ALTER TABLE ONLY public.secrets
    ADD CONSTRAINT secrets_sandbox_id_fkey FOREIGN KEY (sandbox_id) REFERENCES public.sandboxes(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.tags
    ADD CONSTRAINT tags_build_id_fkey FOREIGN KEY (build_id) REFERENCES public.builds(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.templates
    ADD CONSTRAINT templates_team_id_fkey FOREIGN KEY (team_id) REFERENCES public.teams(id);
