SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA mirror;
ALTER SCHEMA mirror OWNER TO postgres;
CREATE SCHEMA mysql_cdc;
ALTER SCHEMA mysql_cdc OWNER TO postgres;
COMMENT ON SCHEMA mysql_cdc IS 'Time travel for MySQL and MariaDB: the history, and the functions that read it.';
CREATE SCHEMA typed;
ALTER SCHEMA typed OWNER TO postgres;
CREATE EXTENSION IF NOT EXISTS mysql_cdc WITH SCHEMA mysql_cdc;
COMMENT ON EXTENSION mysql_cdc IS 'time travel for MySQL and MariaDB: capture the binlog, and read any table as it stood';
CREATE SERVER files FOREIGN DATA WRAPPER mysql_cdc OPTIONS (
    path '/binlogs'
);
ALTER SERVER files OWNER TO postgres;
CREATE USER MAPPING FOR postgres SERVER files;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE mirror.customer (
    id integer NOT NULL,
    name text,
    birthday date,
    photo bytea,
    level text
)
WITH (fillfactor='80');
ALTER TABLE mirror.customer OWNER TO postgres;
CREATE TABLE mirror.note (
    text text,
    weight double precision
)
WITH (fillfactor='80');
ALTER TABLE mirror.note OWNER TO postgres;
CREATE TABLE mirror.orders (
    shop text NOT NULL,
    n numeric(20,0) NOT NULL,
    customer integer,
    total numeric(30,2),
    at timestamp with time zone
)
WITH (fillfactor='80');
ALTER TABLE mirror.orders OWNER TO postgres;
CREATE TABLE mysql_cdc.block_1 (
    source_id integer NOT NULL,
    piece integer NOT NULL,
    address bytea NOT NULL,
    bytes bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE ONLY mysql_cdc.block_1 ALTER COLUMN address SET STATISTICS 0;
ALTER TABLE ONLY mysql_cdc.block_1 ALTER COLUMN address SET STORAGE PLAIN;
ALTER TABLE ONLY mysql_cdc.block_1 ALTER COLUMN bytes SET STATISTICS 0;
ALTER TABLE ONLY mysql_cdc.block_1 ALTER COLUMN bytes SET STORAGE PLAIN;
ALTER TABLE ONLY mysql_cdc.block_1 REPLICA IDENTITY FULL;
ALTER TABLE mysql_cdc.block_1 OWNER TO postgres;
CREATE TABLE mysql_cdc.block_2 (
    source_id integer NOT NULL,
    piece integer NOT NULL,
    address bytea NOT NULL,
    bytes bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');
ALTER TABLE ONLY mysql_cdc.block_2 ALTER COLUMN address SET STATISTICS 0;
ALTER TABLE ONLY mysql_cdc.block_2 ALTER COLUMN address SET STORAGE PLAIN;
ALTER TABLE ONLY mysql_cdc.block_2 ALTER COLUMN bytes SET STATISTICS 0;
ALTER TABLE ONLY mysql_cdc.block_2 ALTER COLUMN bytes SET STORAGE PLAIN;
ALTER TABLE ONLY mysql_cdc.block_2 REPLICA IDENTITY FULL;
ALTER TABLE mysql_cdc.block_2 OWNER TO postgres;
CREATE FOREIGN TABLE typed.customer (
    id integer,
    name text,
    birthday date,
    photo bytea,
    level text
)
SERVER files
OPTIONS (
    database 'shop',
    "table" 'customer',
    version '4'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN id OPTIONS (
    column_name 'id'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN name OPTIONS (
    column_name 'name'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN birthday OPTIONS (
    column_name 'birthday'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN photo OPTIONS (
    column_name 'photo'
);
ALTER FOREIGN TABLE typed.customer ALTER COLUMN level OPTIONS (
    column_name 'level'
);
ALTER FOREIGN TABLE typed.customer OWNER TO postgres;
CREATE FOREIGN TABLE typed.note (
    text text,
    weight double precision
)
SERVER files
OPTIONS (
    database 'shop',
    "table" 'note',
    version '3'
);
ALTER FOREIGN TABLE typed.note ALTER COLUMN text OPTIONS (
    column_name 'text'
);
ALTER FOREIGN TABLE typed.note ALTER COLUMN weight OPTIONS (
    column_name 'weight'
);
ALTER FOREIGN TABLE typed.note OWNER TO postgres;
CREATE FOREIGN TABLE typed.orders (
    shop text,
    n numeric(20,0),
    customer integer,
    total numeric(30,2),
    at timestamp with time zone
)
SERVER files
OPTIONS (
    database 'shop',
    "table" 'orders',
    version '2'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN shop OPTIONS (
    column_name 'shop'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN n OPTIONS (
    column_name 'n'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN customer OPTIONS (
    column_name 'customer'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN total OPTIONS (
    column_name 'total'
);
ALTER FOREIGN TABLE typed.orders ALTER COLUMN at OPTIONS (
    column_name 'at'
);
ALTER FOREIGN TABLE typed.orders OWNER TO postgres;
ALTER TABLE ONLY mysql_cdc.block ATTACH PARTITION mysql_cdc.block_1 FOR VALUES IN (1);
ALTER TABLE ONLY mysql_cdc.block ATTACH PARTITION mysql_cdc.block_2 FOR VALUES IN (2);
COPY mirror.customer (id, name, birthday, photo, level) FROM stdin;
2	b	2001-02-03	\N	high
4	Zoë	-infinity	\\x00ff	high
\.
COPY mirror.note (text, weight) FROM stdin;
twin	2
twin	0.1
a�	1e+300
\.
COPY mirror.orders (shop, n, customer, total, at) FROM stdin;
north	18446744073709551615	4	1.50	2026-01-02 15:34:05.678+05:30
south	1	2	99.00	\N
\.
COPY mysql_cdc.account (source_id, connection_id, first_seq, last_seq, account) FROM stdin;
\.
COPY mysql_cdc.block_1 (source_id, piece, address, bytes) FROM stdin;
1	0	\\x700000000000000000	\\x7da503b1afc89b8f00e368502a7f73d7d3010200010000000000000101020000003201320b01003d83984724b72300fc000100ce829f92a380b20600902300000101160d62696e6c6f672e303030303031000105302d312d37006bf5daa73a9b67a9000000
1	0	\\x6a0000000000000005	\\x5bb12941a3930d430006001d021b1904002106130613830102721a47773b6b6b6fe049bb745735a360870000000000000006020106fa526e87cd78c2394d8faef8f5768e8a0000000000000004020104050201050366ed88310406ff1b1a375a9dc903fc6e6f72746800a60e6934b105c307770c9e5d794142b255073f03fc736f75746800a20002749bf993bda7e65303fc736f75746800a20004060000000000000a0704080404
1	0	\\x70000000000000000a	\\xff5e963d9fc7ce190054d7633f6342c1b012020101870100f5d0dcc49afdc6d6e6010101030312026f01000b0b03fc736f75746800a20002000002580e0501580e610001120214000038013819016fb0a3a21cad0feb4500736f7574682082910263abfec50001756211140f01000b0b03fc736f75746800a20002010105016e0261740473686f7005746f74616c08637573746f6d65720120010200000102000000010501050000012203d89a0105012203cfa50105012001040500000051077cff4e833b444c000114a486a292a380b20600dc27100201011c0d62696e6c6f672e3030303030310104302d312d080105302d312d38006a48706d7e1117eb00010375620105746f74616c0100021401
1	0	\\x6a0000000000000007	\\x071c99bde2b711ab00020021061b3c0366ed88310406ff1b1a375a9dc903fc6e6f72746800a60e6934b105c307770c9e93433bc6a21dbe2d03fc6e6f72746800a60e6934b105c307770c9e0200001806
1	0	\\x70000000000000000d	\\x792b85f8752da6440032bb9f3889e1312318020101650089a7f3aca6aaa4e7db01010004180218010000000000020f0000010f0018000118021a0100a00101a0011301183720f543c90cac2200014162001a04010000000101000000b301faa27489aa8fc81a00011aa486a292a380b206008a3014020c011c0d62696e6c6f672e3030303030310104302d312d080105302d312d38011a0065414c544552205441424c4520637573746f6d657220414444206c6576656c20454e554d28276c6f77272c2027686967682729204e4f54204e554c4c2044454641554c54202768696768272c204348414e474520626f726e206269727468646179204441544507cf515deafb07990001044162000100021a01
1	0	\\x70000000000000000f	\\x29e4ca20c54978e300926140fcf47f014d1a040201c2010099d9ddc28c8db4f116020101041a025f0100040401a20006500e024d0e050103031c026201000b0b03fc736f75746800a20004000002500e05019d011ca60100011a041c00003801381b01c2018355936fca83ae3e00736f7574682cff858f10f897a000636869676894addab04cf45d0500016463101e0f01000b0b03fc736f75746800a20004010205016e0261740473686f7005746f74616c08637573746f6d657201200104000001020000000105010500000122010005000120010605000000016462101c080100040401a20006010105026964046e616d65056c6576656c0570686f746f0862697274686461790120010600000105010100000105010401000106010005000102000500000053be8ecdfa0a5c2aec00011ca486a292a380b20600ce34160201011c0d62696e6c6f672e3030303030310104302d312d080105302d312d380051b8eec21ec02b3f000204646200036463000200021c0101020000
1	0	\\x6a0000000000000008	\\x21d22fc728f2d90c00010019190366ed883104749bf993bda7e65303fc736f75746800a20004010020
1	0	\\x700000000000000010	\\x7b8e4d007900c351006591ac508ae3a8571e0201014b0086c1fea9beb7e99d06010102021e0244010003030201040000022e0d04012e0d3700011e022000003801381a0144f8dc31e47f9220aa007477696ed9e9ace754d56a64000175621120070100030302010401010204746578740677656967687401050104000001200104040121010104000052bfde0a913c253f1b000120a486a292a380b20600de38180201011c0d62696e6c6f672e3030303030310104302d312d080105302d312d3800d58c1190bed3e758000102756201067765696768740100022001
1	0	\\x6a000000000000000a	\\x0c939b2bc6214ce80002001d021b380272dd4c7b8e1a9acecb63d902abee7a94720000000000000010020104fa526e87cd78c2394d8faef8f5768e8a00000000000000040201040200002a05
1	0	\\x700000000000000011	\\xc021a319f7b595ab00cf5ee8d1dc0b7686200201016600dbfe9df2e0e8cda99b010101030320026601000a0a03fc7765737400a2000a000002500d0401500d59000120022200003801381301666c30a15aa993e3b2007765737445b47ce621bcab450001696210220e01000a0a03fc7765737400a2000a010105016e0261740473686f7005746f74616c08637573746f6d65720120010a00000102000000010501040000012202e807040001200108040000004b2554c0b92484c069000122a486a292a380b20600be071c020c011c0d62696e6c6f672e3030303030320104302d312d080105302d312d38005717e306f6e273510001036962000100022201
1	0	\\x6a000000000000000b	\\x771b03977aacc4a500010018180366ed88310493433bc6a21dbe2d03fc7765737400a2000a01002e
1	0	\\x700000000000000014	\\x1f97c94a21fd3d0f0024fdc9225cda585d22060302f90100f593c09198889dd0e301030101042202680100040401a200047c1b024d180f010202260238010003030201040000022a0d0401030324026301000b0b03fc736f75746800a200022a0d02520e0501c90133d2010001220628000040014023018502ac5c7d76c527f13e007477696e24a4ea3bf957930200736f757468c4958942c55effc6006268696768323030312d30322d3033a670152da6ac24410001646210280701000303020104010102047465787406776569676874010501040000012001040400000001646310260f01000b0b03fc736f75746800a20002010205016e0261740473686f7005746f74616c08637573746f6d65720120010200000102000000010501050000012203d89a01050001200104050000000164621024080100040401a20004010105026964046e616d65056c6576656c0570686f746f08626972746864617901200104000001050101000001050104010001020005000105010a0500000063b7c51f90f2479e6100022404a486a292a380b206000000840cc6031e0202000100011c0d62696e6c6f672e3030303030320104302d312d080105302d312d38003515ab590ecf6db8000304646200036463000264620003000224010102000002020001
1	0	\\x6a000000000000000d	\\x1d0de717f50953ca0002001d0019360272dd4c7b8e1a9acecb63d902abee7a947200000000000000100201040366ed8831045d794142b255073f03fc736f75746800a200020200003403
1	0	\\x700000000000000017	\\xced3c25a6aca6a1b000ee00f75e04b8cb92806030100008dc3fbf4eddd9f962a0300022a0212010000000000020f000000032c0212010000000f00020f00000004280212010000001e00020f0000012d0036000128062a0000380138230136d38f70bbe3156df600016762002c04010000000102000000016762002e04010000000103000000016762002a040100000001010000005b64ba4084aae4a1e100012af4abae92a380b206009e0822020c011c0d62696e6c6f672e3030303030330104302d312d080105302d312d380033e9fff4e92d3c4800030467620002676200036762000300022a010102000002020000
1	0	\\x630000000000000014	\\x3cc2be7890a3cb3c000373
1	0	\\x70000000000000001a	\\xe7747056293003cc00c6c669ead6143cc1300400020000000000000130043400003f013f0b01004a4c0ce4f233860e48000232029eccae92a380b2060000009e0800220000000100011c0d62696e6c6f672e3030303030330104302d312d080105302d312d3800ea9fc795a558bf3e000000
1	0	\\x6a0000000000000014	\\x4daf269a684538d30004001d021b001504085502751a47773b6b6b6fe049bb745735a360870000000000000006020106fa526e87cd78c2394d8faef8f5768e8a0000000000000005020105037303fc6e6f72746800a60e6934b105c307770c9e7765737400a2000a06010100003e0603061004
1	0	\\x700000000000000009	\\xeda1c73ac712586500e7abea9a40046a5500120903850600f184b2ce90a8eaab8c0103010101000694010100040401a200060000065c362d010202060670010003030201065c3606402f260103030c06b20101000b0b03fc736f75746800a200049c0165068b01231a01a7028801b002000100120e00004001402301b8030a1dff532437441c00303030302d30302d3030323030312d30322d3033010000200900008000000030247265646163746564626300ff24eecd1f60a88bf5007477696e0100002006000080060000002462797465735c78363130302800000000004b0001001b81ec446c017d5b004000000004803407581ae102bb034f066e6f727468736f7574680fd323df86a7d92300037373107373107373100202020e030004030103010601a200020406030100000402696404626f726e046e616d650570686f746f0320202003020202000003050502020a0a000003080505031501011400030602060202002b000000037373107373107373100802020d0300030201020105020104050603010000020474657874067765696768740305010802041800000321010702020a1c000000037373107373107373100e02022503001302090a011d03fc6e6f72746800a60e6934b105c307770c9e736f75746800a20002040301000005016e0261740473686f7005746f74616c08637573746f6d6572030720200310020200000319020107dca2c29ee88e2110000305050102050510000322222206ac02a30df80a1a0003202020030202021a00000063c0293894450529320003020606a486a292a380b20600000000009023000000000000000001000001160d62696e6c6f672e303030303031000105302d312d37003c12d0903e4d41f3000301737300027373000373730003000602010106000102060001
1	0	\\x70000000000000000c	\\x7126d61b58cf861000423efb48c7a683d914040301990300af8fa4e6bb8d9b8af4010201010114027c0100040401a200080000024f2a21010303160287010100131303fc6e6f72746800a60e6934b105c307770c9e4f2a02641e1501b30148bc010001140416000038013827018402d3793a18180c42de00303030302d30302d303001000020090000800000003024726564616374656400ff9d747f6f34098046004000000004803407581ae102bb034f066e6f72746881733f43b697fc1200027662106b621116000b02000403010501a20002080201000402696404626f726e046e616d650570686f746f022020020206000200010000020501010a000002080101150a0002060101021f0000000175631118170100131303fc6e6f72746800a60e6934b105c307770c9e010205016e0261740473686f7005746f74616c08637573746f6d6572010701100000011907dca2c29ee88e211000010501051000012202ac0215000120010815012001051500005fb486721575bf8e3c000116a486a292a380b20600d42c120201011c0d62696e6c6f672e3030303030310104302d312d080105302d312d3800aaabaa79ffc2c8160002016b62010269640375630108637573746f6d6572020002160101020000
1	0	\\x700000000000000018	\\x17b64200c7d2bcb1005a6fac6eadd2af2b2e0201019e0100c992b4a9eaa0e5bfbe01010101042e029e010100040401a2000800000252433a0152435b00012e0230000038013818019e0151958f20d514003b000100002009000080000000302472656461637465640100002009000080000000302472656461637465646869676800ff303030302d30302d3030adb3e9ecd919a0d6000175721130080100040401a20008010105026964046e616d65056c6576656c0570686f746f08626972746864617901200108000001080115000108011515010501042a00010601022e000105010a3000000050e5b0e2d68de6141a000130f4abae92a380b206009e08220001011c0d62696e6c6f672e3030303030330104302d312d080105302d312d3800955f4c4daa51945b000104757201046e616d650100023001
1	0	\\x73	\\x0f2a38b79c1a2ce200dac7cba4e6d1faf3f30101000000
\.
COPY mysql_cdc.block_2 (source_id, piece, address, bytes) FROM stdin;
2	0	\\x700000000000000013	\\xcd2703533c5cb0a6000d4119b3717fbacb0128140cca0f0085cdcabaa6d7e1f61908000100020b010000000000020f0000000202020b010000008e0135020f0000000304020b01000000e10258020f000000041e020b01000000c1038701020f0000010101061695010100040401a200080f00167f352c0101042002480100040401a20006d0038701024d0e050102020c18b80101000b0b02fc736f75746800a200049d013518c401231a01030312146c0100030303010cf0025806512f26019d0495019c0300010128260100ce0301ce038c0101b104b0ef19696664b15a00303030302d30302d3030323030312d30322d3033303030302d30302d30305a6fc3ab62635a6fc3ab00ff00fffa78ad2d1179d8d7004000000004803407581ae102bb034f066e6f727468736f757468adb9235534e199b9007477696e0100002006000080060000002462797465735c78363130302800000000004b000100052435e9b39b189e006368696768a974844d44ecd403019d0428b52ffd601d013d0c00661f5d377049930efcb9f451c1c140ba40919a4890804f8cff6d99b13583cc2222dba7fe5f57322a24586b54d90cdfbeddffffb7e413b2a5dc32a5470058004d00faabeeee77ed288ad4e67ed7fb66dbebcc4c6dadbd2d8c70caac74996014a3814e2b2ff5ce7fa1a5e9ce9fabab2bab7a1d2c1b1450c32d60ee31f798ab60eeadeddff635ed240f7f9646bac0b8e15020cb24c2b819386d344e12f34df5cc2f4d773c450edc5c3c583c169602821721c153d440cc861c60c623331cd20e87d78189278260118c5261ee351c87b9d7a070987b4bed24b76d209d6aadfc5a1308e9fcf581115dedf369a5ac12293141c1dcd36527b9fdb06ddfeb916aa5bebdb5b61eb66f7b3dfe00c3235c80809013a24722914796d96efedfef328338d07051a193e1f99f0fb0ec4ca6dede02b6d779afbfeeebf7f6bfb7d7db1b4c2a53d43c07c108a7cc5aa40ac9b2d26582d1cacbfd973b57f5a108739537bb04b70bd8be5540f44c7d200da236004de85f8d93822759acc8408a1a0400cc183ba05658d26a1b4d229b4103da04faafa968749a9ce801f70428b52ffd607701cd0d00369a5c3d504b9b0eb08e83c9384ae51c3c97a0384a86a5c51a04e3f5176e02494d6adcea0422ad5e4bcb231a6b65dba79580c82b0a7eaf1813131a78d5be75b71d55004b0046001b060bde5444effbd2bea4cb8331d2709c884804243a049ef322900219cc75dbc521003e0784e33d0807c61723c40c0017e287b82176783c3426c08c46850742c4f0e07b2c6050909041034684113ecf0321842f40169b4cd1bb4f69c0026b1be81b4d86d16087c38332b2a8e83863cde2b32fadef34f8f219e9b66ce17ebb720991802e7a40ba6882671596ee93a2119ce2a2d574517eed74cc065d9355e01c58572a55a8f4be4d75bdb52e311b5469c9f6d592be2ea1dbc9d49725f994dde7a428cc5e4e40948ade4a57d37db67c4a894fc80444d16a92ba9eb3649c3faf9d666d3b992a017d69fd030b46cb9aedd2133b2f855149d75fcb5e3eb4cca63d3e1f17987b401566fb5cd620e35e2bbdfa52347b0364531166d5672db365179f5741df670759869e65dccd0725ad941a00803b93b8c2e5499eeeb7ef788b3cb239042c51639b8d3b854858f5c3bb3104f0198715dba3873d5314c969b80f58c2a804b2a6bc385631579d8a874119a0340610030867dbaa0ba037e5000d0143620002436200034362000169620002696200036962000275620105746f74616c016b62010269640275630108637573746f6d657204416200046462000264630003756201067765696768740d000202010102000102020001030600010406000105060001060200010702000108020000090200010a0200010b0200000c020001
2	0	\\x6a000000000000000a	\\x4d5f479e802839320008002106130613061b001d021b021b1904b9010266ed88310406ff1b1a375a9dc902fc6e6f72746800a60e6934b105c307770c9e5d794142b255073f02fc736f75746800a20002749bf993bda7e65302fc736f75746800a2000493433bc6a21dbe2d02fc6e6f72746800a60e6934b105c307770c9e03721a47773b6b6b6fe049bb745735a36087000000000000000c03010cdd4c7b8e1a9acecb63d902abee7a9472000000000000001303010afa526e87cd78c2394d8faef8f5768e8a000000000000000a03010a0b03010b0b010001000000010002160404161407141b1604
\.
COPY mysql_cdc.consumer (name, source_id, tables, seq) FROM stdin;
reader	2	\N	18
\.
COPY mysql_cdc.prepared (source_id, xid, part, steps) FROM stdin;
2	X'68656c64',X'',1	1	\\x500000005b7b22726f7773223a7b227461626c65223a322c2276657273696f6e223a322c2272616e6765223a7b227374617274223a302c22656e64223a3132337d2c226361736361646573223a747275657d7d5d7b00000001000000690a00000002fc7765737400a2000a5c00000005000020010000800200000004000000050000000800000008000010000000400400000008000010080000106e617473686f70746f74616c637573746f6d6572200000000080050077657374200000000081050020000000008004000000000000000000
\.
COPY mysql_cdc.redaction (source_id, table_name, key, columns, changes, redacted_at, redacted_by) FROM stdin;
1	shop.customer	4	{name}	3	2027-01-01 17:45:39.963291+05:30	postgres
\.
COPY mysql_cdc.sink (id, name, source_id, target, owner, token, tables, options, paused, failure, start, seq, kept, waits, finished, waiting, server, stopped, progress, server_name) FROM stdin;
3	mirror	2	schema:mirror	postgres	eb0a0229-2bed-4bd1-88fb-f28c9e0e1123	\N	{"mode": "mirror", "rename": {"home": "mirror", "tables": {}, "databases": {}}, "indexes": true, "stop_at": null, "timeout": 60.0, "snapshot": true, "frequency": 0.0, "max_sql_length": 4194304, "database_column": null, "skip_statements": []}	f	\N	19	19	19	0	f	[]	\N	[]	\N	\N
\.
COPY mysql_cdc.sink_erasure (sink_id, redacted_at, body) FROM stdin;
\.
COPY mysql_cdc.sink_table (token, table_id, relation, source, form, tenant, body) FROM stdin;
eb0a0229-2bed-4bd1-88fb-f28c9e0e1123	1	mirror.customer	files	mirror		{"table":1,"origin":{"database":"shop","table":"customer"},"shape":{"name":{"database":"mirror","table":"customer"},"fields":[{"id":0,"name":"id","kind":"integer"},{"id":1,"name":"name","kind":"text"},{"id":2,"name":"birthday","kind":"date"},{"id":3,"name":"photo","kind":"bytea"},{"id":4,"name":"level","kind":"text"}],"key":[[0,null]]},"contents":"in_step","made":true,"copied":1}
eb0a0229-2bed-4bd1-88fb-f28c9e0e1123	2	mirror.orders	files	mirror		{"table":2,"origin":{"database":"shop","table":"orders"},"shape":{"name":{"database":"mirror","table":"orders"},"fields":[{"id":0,"name":"shop","kind":"text"},{"id":1,"name":"n","kind":"numeric(20)"},{"id":2,"name":"customer","kind":"integer"},{"id":3,"name":"total","kind":"numeric(30,2)"},{"id":4,"name":"at","kind":"timestamptz"}],"key":[[0,null],[1,null]]},"contents":"in_step","made":true,"copied":2}
eb0a0229-2bed-4bd1-88fb-f28c9e0e1123	3	mirror.note	files	mirror		{"table":3,"origin":{"database":"shop","table":"note"},"shape":{"name":{"database":"mirror","table":"note"},"fields":[{"id":0,"name":"text","kind":"text"},{"id":1,"name":"weight","kind":"double precision"}],"key":[]},"contents":"in_step","made":true,"copied":3}
\.
COPY mysql_cdc.source (id, name, paused, failure, horizon, acknowledged, server, seed, given_up, freed, token) FROM stdin;
1	shop	f	\N	0	0	\N	\N	0	0	c2b89f39-3150-44b4-9dba-527846078e5c
2	files	t	\N	0	0	16762	\N	0	0	b69df15a-ab6b-4d45-8faf-1bd3f189757d
\.
COPY mysql_cdc.span (source_id, table_id, opened, keyspace, since, until, ended_by, floor, copied, verified, copy) FROM stdin;
2	1	1	1	1	\N	\N	1	1	1	{"rows": 0, "again": false, "cause": null, "heals": false, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": false, "verified_at": 1798805739000000, "unchanged_since": null}
2	2	2	2	2	\N	\N	2	2	2	{"rows": 0, "again": false, "cause": null, "heals": false, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": false, "verified_at": 1798805739000000, "unchanged_since": null}
2	3	3	3	3	\N	\N	3	3	3	{"rows": 0, "again": false, "cause": null, "heals": false, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": false, "verified_at": 1798805739000000, "unchanged_since": null}
1	1	0	1	0	21	a change was logged as a statement, without its rows	0	3	3	{"rows": 3, "again": false, "cause": null, "heals": false, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": false, "verified_at": 1798805739815314, "unchanged_since": null}
1	2	0	2	0	22	a change was logged as a statement, without its rows	0	6	6	{"rows": 3, "again": false, "cause": null, "heals": false, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": false, "verified_at": 1798805739815314, "unchanged_since": null}
1	3	0	3	0	23	a change was logged as a statement, without its rows	0	9	9	{"rows": 3, "again": false, "cause": null, "heals": false, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": false, "verified_at": 1798805739815314, "unchanged_since": null}
1	1	21	1	23	\N	\N	23	24	24	{"rows": 1, "again": false, "cause": {"text": "a change was logged as a statement, without its rows", "routine": false}, "heals": true, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": true, "verified_at": 1798805739916026, "unchanged_since": null}
1	2	22	2	23	\N	\N	23	25	25	{"rows": 2, "again": false, "cause": {"text": "a change was logged as a statement, without its rows", "routine": false}, "heals": true, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": true, "verified_at": 1798805739918095, "unchanged_since": null}
1	3	23	3	23	\N	\N	23	26	26	{"rows": 2, "again": false, "cause": {"text": "a change was logged as a statement, without its rows", "routine": false}, "heals": true, "cursor": null, "cleared": false, "orphans": false, "diverged": false, "has_past": true, "verified_at": 1798805739918095, "unchanged_since": null}
\.
COPY mysql_cdc.table_status (source_id, table_id, state, copied_percent, time_left, changes, last_change_at, error, rows) FROM stdin;
2	1	ready	100	\N	5	2027-01-01 17:45:39+05:30	\N	2
2	2	ready	100	\N	6	2027-01-01 17:45:39+05:30	\N	2
2	3	ready	100	\N	4	2027-01-01 17:45:39+05:30	\N	3
1	1	ready	100	\N	4	2027-01-01 17:45:39.916026+05:30	\N	1
1	2	ready	100	\N	2	2027-01-01 17:45:39.815314+05:30	\N	2
1	3	ready	100	\N	5	2027-01-01 17:45:39.815314+05:30	\N	2
\.
COPY mysql_cdc.version (source_id, id, table_id, since, until, captured, name, bare_name, columns, key_columns, body, key_prefix) FROM stdin;
1	2	2	0	\N	t	shop.note	note	{text,weight}	{}	{"id":2,"table":2,"name":{"database":"shop","table":"note"},"keyspace":2,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"text","type":{"text":{"length_bytes":2,"charset":"latin1"}},"declared":"text","nullable":true,"collation":"latin1_swedish_ci"},{"id":1,"name":"weight","type":"double","declared":"double","nullable":true}],"key":[],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":2,"indexes":[],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"},"details":{"has_unseen_triggers":true,"database_encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}}	\\x02
1	3	3	0	\N	t	shop.orders	orders	{shop,n,customer,total,at}	{shop,n}	{"id":3,"table":3,"name":{"database":"shop","table":"orders"},"keyspace":3,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"shop","type":{"var_char":{"length":9,"charset":"latin1"}},"declared":"varchar(9)","nullable":false,"collation":"latin1_swedish_ci"},{"id":1,"name":"n","type":{"integer":{"bytes":8,"unsigned":true}},"declared":"bigint unsigned","nullable":false,"details":{"display_width":20}},{"id":2,"name":"customer","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":true,"details":{"display_width":11}},{"id":3,"name":"total","type":{"decimal":{"precision":30,"scale":2}},"declared":"decimal(30,2)","nullable":true},{"id":4,"name":"at","type":{"timestamp":{"digits":3}},"declared":"timestamp(3)","nullable":true}],"key":[0,1],"foreign_keys":[{"name":"orders_ibfk_1","columns":[2],"parent":{"database":"shop","table":"customer"},"parent_columns":["id"],"on_delete":"cascade","on_update":"cascade"}],"engine":"innodb","versioning":null,"next_column":5,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0},{"column":1}]},{"name":"customer","kind":"implicit","parts":[{"column":2}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"},"details":{"has_unseen_triggers":true,"database_encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}}	\\x03
1	4	1	13	\N	t	shop.customer	customer	{id,name,birthday,photo,level}	{id}	{"id":4,"table":1,"name":{"database":"shop","table":"customer"},"keyspace":1,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"id","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":false,"details":{"display_width":11}},{"id":1,"name":"name","type":{"var_char":{"length":20,"charset":"latin1"}},"declared":"varchar(20)","nullable":true,"collation":"latin1_swedish_ci"},{"id":2,"name":"birthday","type":"date","declared":"date","nullable":true},{"id":3,"name":"photo","type":{"blob":{"length_bytes":2}},"declared":"blob","nullable":true},{"id":4,"name":"level","type":{"enum":{"labels":["low","high"],"charset":"latin1"}},"declared":"enum('low','high')","nullable":false,"collation":"latin1_swedish_ci","fill":"\\"high\\"","details":{"default":"'high'"}}],"key":[0],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":5,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"},"details":{"has_unseen_triggers":true,"database_encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}}	\\x01
1	1	1	0	13	t	shop.customer	customer	{id,name,born,photo}	{id}	{"id":1,"table":1,"name":{"database":"shop","table":"customer"},"keyspace":1,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"id","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":false,"details":{"display_width":11}},{"id":1,"name":"name","type":{"var_char":{"length":20,"charset":"latin1"}},"declared":"varchar(20)","nullable":true,"collation":"latin1_swedish_ci"},{"id":2,"name":"born","type":"date","declared":"date","nullable":true},{"id":3,"name":"photo","type":{"blob":{"length_bytes":2}},"declared":"blob","nullable":true}],"key":[0],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":4,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"},"details":{"has_unseen_triggers":true,"database_encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}}	\\x01
2	1	1	1	16	t	shop.customer	customer	{id,name,born,photo}	{id}	{"id":1,"table":1,"name":{"database":"shop","table":"customer"},"keyspace":1,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"id","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":false},{"id":1,"name":"name","type":{"var_char":{"length":20,"charset":"latin1"}},"declared":"varchar(20)","nullable":true,"collation":"latin1_swedish_ci"},{"id":2,"name":"born","type":"date","declared":"date","nullable":true},{"id":3,"name":"photo","type":{"blob":{"length_bytes":2}},"declared":"blob","nullable":true}],"key":[0],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":4,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"},"details":{"database_encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}}	\\x01
2	2	2	2	\N	t	shop.orders	orders	{shop,n,customer,total,at}	{shop,n}	{"id":2,"table":2,"name":{"database":"shop","table":"orders"},"keyspace":2,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"shop","type":{"var_char":{"length":9,"charset":"latin1"}},"declared":"varchar(9)","nullable":false,"collation":"latin1_swedish_ci"},{"id":1,"name":"n","type":{"integer":{"bytes":8,"unsigned":true}},"declared":"bigint unsigned","nullable":false},{"id":2,"name":"customer","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":true},{"id":3,"name":"total","type":{"decimal":{"precision":30,"scale":2}},"declared":"decimal(30,2)","nullable":true},{"id":4,"name":"at","type":{"timestamp":{"digits":3}},"declared":"timestamp(3)","nullable":true}],"key":[0,1],"foreign_keys":[{"name":"orders_ibfk_1","columns":[2],"parent":{"database":"shop","table":"customer"},"parent_columns":["id"],"on_delete":"cascade","on_update":"cascade"}],"engine":"innodb","versioning":null,"next_column":5,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0},{"column":1}]},{"name":"customer","kind":"implicit","parts":[{"column":2}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"},"details":{"database_encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}}	\\x02
2	3	3	3	\N	t	shop.note	note	{text,weight}	{}	{"id":3,"table":3,"name":{"database":"shop","table":"note"},"keyspace":3,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"text","type":{"text":{"length_bytes":2,"charset":"latin1"}},"declared":"text","nullable":true,"collation":"latin1_swedish_ci"},{"id":1,"name":"weight","type":"double","declared":"double","nullable":true}],"key":[],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":2,"indexes":[],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"},"details":{"database_encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}}	\\x03
2	4	1	16	\N	t	shop.customer	customer	{id,name,birthday,photo,level}	{id}	{"id":4,"table":1,"name":{"database":"shop","table":"customer"},"keyspace":1,"captured":true,"standing":"known","definition":{"columns":[{"id":0,"name":"id","type":{"integer":{"bytes":4,"unsigned":false}},"declared":"int","nullable":false},{"id":1,"name":"name","type":{"var_char":{"length":20,"charset":"latin1"}},"declared":"varchar(20)","nullable":true,"collation":"latin1_swedish_ci"},{"id":2,"name":"birthday","type":"date","declared":"date","nullable":true},{"id":3,"name":"photo","type":{"blob":{"length_bytes":2}},"declared":"blob","nullable":true},{"id":4,"name":"level","type":{"enum":{"labels":["low","high"],"charset":"latin1"}},"declared":"enum('low','high')","nullable":false,"collation":"latin1_swedish_ci","fill":"\\"high\\"","details":{"default":"'high'"}}],"key":[0],"foreign_keys":[],"engine":"innodb","versioning":null,"next_column":5,"indexes":[{"name":"PRIMARY","kind":"primary","parts":[{"column":0}]}],"encoding":{"charset":"latin1","collation":"latin1_swedish_ci"},"details":{"database_encoding":{"charset":"latin1","collation":"latin1_swedish_ci"}}}}	\\x01
\.
COPY mysql_cdc.watermark (source, binlog_file, binlog_pos, gtid_set, seq, committed_at, source_id, skips, incidents, gap_incident, gap, progress, catalog, saves, skip_incident, epochs, era) FROM stdin;
files	binlog.000001	4049	0-1-13	19	2027-01-01 17:45:39+05:30	2	{}	0	0	\N	{"seq": 19, "clock": 1798805739000000, "broken": -1, "stopped": null, "bookmark": {"seal": {"last_event": {"offset": 4005, "checksum": 3611004952}, "file_created": 1798805739}, "gtids": "0-1-13", "server": "1", "position": {"file": "binlog.000001", "offset": 4049}}, "finished": false}	{"tables": 3, "patterns": "\\n\\n", "versions": 4, "databases": {"shop": {"charset": "latin1", "collation": "latin1_swedish_ci"}}, "keyspaces": 3, "partly_visible": [], "lower_case_names": false}	2	0	[{"gap": null, "last": null, "first": {"seq": 0, "clock": 1798805739000000, "gtids": "", "position": {"file": "binlog.000001", "offset": 285}}}]	0
shop	binlog.000003	527	0-1-17	26	2027-01-01 17:45:39.918095+05:30	1	{"statement_format_dml": {"count": 1, "tables": ["shop.customer"], "last_at": "2027-01-01T12:15:39Z", "last_pos": 527, "last_file": "binlog.000003", "last_connection_id": 6, "last_statement_type": "UPDATE"}}	1	0	\N	{"seq": 26, "clock": 1798805739918095, "broken": 23, "stopped": null, "bookmark": {"seal": {"last_event": {"offset": 496, "checksum": 3352266605}, "file_created": 1798805739}, "gtids": "0-1-17", "server": "1", "position": {"file": "binlog.000003", "offset": 527}}, "finished": false, "replicated": ""}	{"tables": 3, "patterns": "shop.*\\n\\n", "versions": 4, "databases": {"shop": {"charset": "latin1", "collation": "latin1_swedish_ci"}}, "keyspaces": 3, "partly_visible": [], "lower_case_names": false}	13	1	[{"gap": null, "last": null, "first": {"seq": 0, "clock": 1798805739790503, "gtids": "0-1-7", "position": {"file": "binlog.000001", "offset": 2248}}}]	0
\.
SELECT pg_catalog.setval('mysql_cdc.source_id', 3, true);
ALTER TABLE ONLY mirror.customer
    ADD CONSTRAINT customer_pkey_e600b15b PRIMARY KEY (id) WITH (fillfactor='70');
ALTER TABLE ONLY mirror.orders
    ADD CONSTRAINT orders_pkey_9e69df2a PRIMARY KEY (shop, n) WITH (fillfactor='70');
CREATE INDEX note_419a_cdc86b47fb6 ON mirror.note USING btree (hash_record_extended(ROW(text, weight), (0)::bigint)) WITH (fillfactor='70');
CREATE INDEX orders_4192_cdcee2fc00a ON mirror.orders USING btree (customer) WITH (fillfactor='70');
CREATE INDEX block_1_by_address ON mysql_cdc.block_1 USING btree (address, piece);
CREATE INDEX block_2_by_address ON mysql_cdc.block_2 USING btree (address, piece);
