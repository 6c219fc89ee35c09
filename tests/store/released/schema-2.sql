PRAGMA application_id = 1329810516;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE attempts (
	id INTEGER NOT NULL,
	problem_id INTEGER NOT NULL,
	driver TEXT NOT NULL,
	plan_hash TEXT NOT NULL,
	host TEXT NOT NULL,
	pid INTEGER NOT NULL,
	started_at DOUBLE NOT NULL,
	CONSTRAINT pk_attempts PRIMARY KEY (id),
	CONSTRAINT fk_attempts_problem_id FOREIGN KEY(problem_id) REFERENCES problems (id)
);
INSERT INTO "attempts" VALUES(1,1,'1.0','fatal','elsewhere',1,0.0);
CREATE TABLE checks (
	id INTEGER NOT NULL,
	checked_at TEXT NOT NULL,
	kernel TEXT NOT NULL,
	precision TEXT NOT NULL,
	shape TEXT NOT NULL,
	variant TEXT NOT NULL,
	device_key TEXT NOT NULL,
	device TEXT NOT NULL,
	driver TEXT NOT NULL,
	verdict TEXT NOT NULL,
	reason TEXT NOT NULL,
	threshold DOUBLE NOT NULL,
	ratio DOUBLE,
	ratio_low DOUBLE,
	ratio_high DOUBLE,
	time_ms DOUBLE,
	CONSTRAINT pk_checks PRIMARY KEY (id)
);
CREATE TABLE devices (
	id INTEGER NOT NULL,
	"key" TEXT NOT NULL,
	vendor TEXT NOT NULL,
	name TEXT NOT NULL,
	architecture TEXT NOT NULL,
	implementation TEXT NOT NULL,
	compute_units INTEGER NOT NULL,
	type TEXT NOT NULL,
	description TEXT NOT NULL,
	CONSTRAINT pk_devices PRIMARY KEY (id),
	CONSTRAINT uq_devices UNIQUE ("key")
);
INSERT INTO "devices" VALUES(1,'Acme|Rocket 9|R9|AcmeCL|8','Acme','Rocket 9','R9','AcmeCL',8,'gpu','{"vendor":"Acme","name":"Rocket 9","architecture":"R9","implementation":"AcmeCL","compute_units":8,"type":"gpu","driver":"1.0","max_work_group_size":256,"max_work_item_sizes":[256,256,64],"local_mem_bytes":32768,"global_mem_bytes":1073741824,"max_alloc_bytes":268435456,"vector_bytes":4,"max_image_size":[0,0],"subgroup_sizes":[],"abilities":[]}');
INSERT INTO "devices" VALUES(2,'Acme|Radeon™ "Pro"|R9|AcmeCL|8','Acme','Radeon™ "Pro"','R9','AcmeCL',8,'gpu','{"vendor":"Acme","name":"Radeon\u2122 \"Pro\"","architecture":"R9","implementation":"AcmeCL","compute_units":8,"type":"gpu","driver":"1.0","max_work_group_size":256,"max_work_item_sizes":[256,256,64],"local_mem_bytes":32768,"global_mem_bytes":1073741824,"max_alloc_bytes":268435456,"vector_bytes":4,"max_image_size":[0,0],"subgroup_sizes":[],"abilities":["images"]}');
CREATE TABLE kernels (
	id INTEGER NOT NULL,
	name TEXT NOT NULL,
	fields TEXT NOT NULL,
	location TEXT NOT NULL,
	CONSTRAINT pk_kernels PRIMARY KEY (id),
	CONSTRAINT uq_kernels UNIQUE (name)
);
INSERT INTO "kernels" VALUES(1,'mirror','[{"name":"n","default":null,"minimum":1,"choices":[],"group":""},{"name":"pad_h","default":0,"minimum":0,"choices":[],"group":"pad"},{"name":"pad_w","default":0,"minimum":0,"choices":[],"group":"pad"},{"name":"mode","default":"plain","minimum":1,"choices":["plain","fancy"],"group":""}]','');
CREATE TABLE models (
	path TEXT NOT NULL, 
	title TEXT NOT NULL, 
	device_key TEXT NOT NULL, 
	coverage TEXT NOT NULL, 
	layers TEXT NOT NULL, 
	tuned_at TEXT NOT NULL, 
	CONSTRAINT pk_models PRIMARY KEY (path, title, device_key)
);
CREATE TABLE peaks (
	device_key TEXT NOT NULL,
	driver TEXT NOT NULL,
	measure TEXT NOT NULL,
	rate DOUBLE NOT NULL,
	measured_at TEXT NOT NULL,
	CONSTRAINT pk_peaks PRIMARY KEY (device_key, driver, measure)
);
CREATE TABLE problems (
	id INTEGER NOT NULL,
	kernel_id INTEGER NOT NULL,
	precision TEXT NOT NULL,
	variant TEXT NOT NULL,
	device_id INTEGER NOT NULL,
	shape TEXT NOT NULL,
	CONSTRAINT pk_problems PRIMARY KEY (id),
	CONSTRAINT uq_problems UNIQUE (kernel_id, precision, variant, device_id, shape),
	CONSTRAINT fk_problems_kernel_id FOREIGN KEY(kernel_id) REFERENCES kernels (id),
	CONSTRAINT fk_problems_device_id FOREIGN KEY(device_id) REFERENCES devices (id)
);
INSERT INTO "problems" VALUES(1,1,'fp32','',1,'{"n":8,"pad":1}');
INSERT INTO "problems" VALUES(2,1,'fp32','shared',2,'{"mode":"fancy","n":64}');
CREATE TABLE records (
	problem_id INTEGER NOT NULL,
	driver TEXT NOT NULL,
	params TEXT NOT NULL,
	"plan" TEXT NOT NULL,
	plan_hash TEXT NOT NULL,
	time_ms DOUBLE NOT NULL,
	time_low_ms DOUBLE NOT NULL,
	time_high_ms DOUBLE NOT NULL,
	default_time_ms DOUBLE,
	samples_ms TEXT NOT NULL,
	timing_method TEXT NOT NULL,
	error DOUBLE NOT NULL,
	reference TEXT NOT NULL,
	flops INTEGER NOT NULL,
	bytes INTEGER NOT NULL,
	trials_seen INTEGER NOT NULL,
	created_at TEXT NOT NULL, metrics TEXT, busy BOOLEAN DEFAULT '0' NOT NULL, checksum TEXT, ranking TEXT,
	CONSTRAINT pk_records PRIMARY KEY (problem_id),
	CONSTRAINT fk_records_problem_id FOREIGN KEY(problem_id) REFERENCES problems (id)
);
INSERT INTO "records" VALUES(1,'1.0','{"MARK":1}','{"version":1,"needs":[],"steps":[{"source":"04acd55d55f884a71f0a4f853b1533fc","entry":"spread","options":["-DMARK=1","-DN=8"],"global_size":[8],"local_size":null,"args":[{"kind":"buffer","name":"x"},{"kind":"scalar","name":"x_offset","dtype":"int32"},{"kind":"scratch","name":"t","bytes":32}]},{"source":"04acd55d55f884a71f0a4f853b1533fc","entry":"mirror","options":["-DMARK=1","-DN=8"],"global_size":[8],"local_size":null,"args":[{"kind":"scratch","name":"t","bytes":32},{"kind":"buffer","name":"y"},{"kind":"scalar","name":"y_offset","dtype":"int32"}]}]}','61ad46a4bf71f5f89eb555de6fc29665',0.5,0.45,0.55,NULL,'[0.5,0.16666666666666666]','event',1.0e-07,'host',34359738368,64,3,'2026-01-31T12:00:00Z',NULL,0,'a2135df8c66528ebea0882bf4581e44b',NULL);
INSERT INTO "records" VALUES(2,'1.0','{"MARK":2}','{"version":1,"needs":["images"],"steps":[{"source":"b08e8493bcd4813ab3ac9ff52c86e509","entry":"all","options":["-DMARK=2"],"global_size":[64,2],"local_size":[8,1],"args":[{"kind":"buffer","name":"x"},{"kind":"scalar","name":"alpha","dtype":"float32"},{"kind":"constant","dtype":"float32","values":[1.0,2.5]},{"kind":"scratch","name":"t","bytes":64},{"kind":"image","name":"i","width":4,"height":2,"channels":4,"dtype":"float32"},{"kind":"local","bytes":128}]}]}','e86c36a35318ad8b1686e114230f665b',0.0002,0.00018,2.20000000000000034937e-04,0.75,'[0.0002,6.666666666666667e-05]','event',1.0e-07,'host',274877906944,512,3,'2026-01-31T12:00:00Z',NULL,0,'cf56886b915e17459f05dad34aa36bae',NULL);
CREATE TABLE sources (
	hash TEXT NOT NULL,
	text TEXT NOT NULL,
	CONSTRAINT pk_sources PRIMARY KEY (hash)
);
INSERT INTO "sources" VALUES('04acd55d55f884a71f0a4f853b1533fc','
#if MARK == 3
#error this one does not build
#endif
kernel void spread(global const float* x, int at, global float* t) {
    t[get_global_id(0)] = 2 * x[at + get_global_id(0)];
}
kernel void mirror(global const float* t, global float* y, int at) {
    y[at + get_global_id(0)] = t[N - 1 - get_global_id(0)] + MARK;
}
');
INSERT INTO "sources" VALUES('b08e8493bcd4813ab3ac9ff52c86e509','// every kind of argument
kernel void all() {}
');
CREATE TABLE trials (
	id INTEGER NOT NULL,
	problem_id INTEGER NOT NULL,
	driver TEXT NOT NULL,
	plan_hash TEXT NOT NULL,
	params TEXT NOT NULL,
	status TEXT NOT NULL,
	time_ms DOUBLE,
	error DOUBLE,
	message TEXT NOT NULL, metrics TEXT, busy BOOLEAN DEFAULT '0' NOT NULL,
	CONSTRAINT pk_trials PRIMARY KEY (id),
	CONSTRAINT uq_trials UNIQUE (problem_id, driver, plan_hash),
	CONSTRAINT fk_trials_problem_id FOREIGN KEY(problem_id) REFERENCES problems (id)
);
INSERT INTO "trials" VALUES(1,1,'1.0','61ad46a4bf71f5f89eb555de6fc29665','{"MARK":1}','ok',0.5,1.0e-07,'',NULL,0);
INSERT INTO "trials" VALUES(2,1,'1.0','build_error','{"MARK":3}','build_error',NULL,NULL,'it''s a build_error',NULL,0);
INSERT INTO "trials" VALUES(3,1,'1.0','launch_error','{"MARK":3}','launch_error',NULL,NULL,'it''s a launch_error',NULL,0);
INSERT INTO "trials" VALUES(4,1,'1.0','wrong','{"MARK":3}','wrong',NULL,NULL,'it''s a wrong',NULL,0);
INSERT INTO "trials" VALUES(5,1,'1.0','crash','{"MARK":3}','crash',NULL,NULL,'it''s a crash',NULL,0);
INSERT INTO "trials" VALUES(6,1,'1.0','timeout','{"MARK":3}','timeout',NULL,NULL,'it''s a timeout',NULL,0);
CREATE INDEX ix_trials_problem_id_status ON trials (problem_id, status);
COMMIT;
