-- A ledger: wide rows, binary keys, legacy character sets, a hot row, REPLACE and INSERT IGNORE, and new rows unlike old.
set session cte_max_recursion_depth=200000;
create table accounts(id binary(16) primary key,n int not null,holder varchar(80) character set latin1,kind enum('current','savings','escrow'),flags set('frozen','joint','staff'),active boolean not null default true,verified bit(1),mask bit(12),opened date,since year,cutoff time,balance decimal(30,8) not null,rate double,risk float,unique(n));
create table entries(id bigint unsigned auto_increment primary key,account int not null,amount decimal(18,4) not null,memo varchar(500),posted datetime(3) not null,meta json);
create table statements(account int,month date,pdf mediumblob,pages tinyint,primary key(account,month));
create table totals(id int primary key,entries bigint not null,detail text);
create table rates(pair char(7) primary key,rate decimal(12,6) not null,quoted timestamp(6) not null default current_timestamp(6));
create table seen(id int primary key,source varchar(30));
create table notes(id int auto_increment primary key,line varchar(200),place point) ;
create table archive(id int,year smallint,reason varchar(100),primary key(id,year)) partition by hash(year) partitions 4;
create table numbers(n int primary key);
insert into numbers with recursive g(n) as (select 1 union all select n+1 from g where n<100000) select n from g;
insert into accounts select uuid_to_bin(uuid()),n,concat('Zoë Müller-Lüdenscheidt ',n),'savings','joint,staff',true,1,5,'2019-03-01',2019,'17:00',n*1001.5,n/7,n/3 from numbers where n<=3000;
insert into entries(account,amount,posted) select n%3000,n/100,'2024-01-01' from numbers;
insert into statements select n,'2026-12-01',random_bytes(200+n%800),2 from numbers where n<=600;
insert into totals select n,0,if(n=1,repeat('branch "north": ok\n',20),null) from numbers where n<=50;
insert into archive select n,2000+n%20,concat('closed at the request of customer ',n) from numbers where n<=2000;
analyze table accounts,entries,statements,totals,archive;
-- Each round
begin;
update accounts set balance=balance-12.5 where n=$n*7;
insert into entries(account,amount,memo,posted,meta) values($n,-12.5,'Card payment, Café de la Gare, Paris 10e, terminal 0042, reference $n',now(3),json_object('mcc',5812,'tags',json_array('food','travel'),'fx',json_object('from','EUR','rate',1.08)));
update statements set pages=3 where account=$n*3;
update totals set entries=entries+1 where id=1;
replace into rates(pair,rate) values(concat('USD/',100+$n%30),1+$n/1000);
insert ignore into seen values($n div 2,'card network');
insert into notes(line,place) values('Called 📞 customer, all good 👍',point(2.35,48.85));
delete from archive where id=$n*5;
commit;
