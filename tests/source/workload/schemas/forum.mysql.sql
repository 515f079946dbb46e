-- A forum: long posts of uneven size, a trigger, two upserts, text keys, bulk deletes and a generated column.
set session cte_max_recursion_depth=100000;
create table numbers(n int primary key);
insert into numbers with recursive g(n) as (select 1 union all select n+1 from g where n<20000) select n from g;
create table members(name varchar(60) primary key,mail varchar(120) not null,signature text,avatar blob,karma mediumint not null default 0,joined datetime not null,changed timestamp not null default current_timestamp on update current_timestamp);
create table threads(id int unsigned auto_increment primary key,title varchar(255) not null,slug varchar(255) as (lower(replace(title,' ','-'))) stored,replies int not null default 0,locked tinyint(1) not null default 0);
create table posts(id bigint auto_increment primary key,thread int not null,author varchar(60),body longtext not null,posted timestamp(3) not null default current_timestamp(3));
create table votes(post bigint,member varchar(60),score tinyint not null,primary key(post,member));
create table views(thread int,day date,hits int not null,primary key(thread,day));
create table mail_queue(id int auto_increment primary key,recipient varchar(120),headers json,body text);
create table options(name varchar(191) primary key,value longtext,autoload enum('yes','no') not null default 'yes');
create trigger count_replies after insert on posts for each row update threads set replies=replies+1 where id=new.thread;
insert into members select concat('member_',n),concat('m',n,'@example.org'),if(n%3,null,'— sent from my 📱'),if(n%4,null,random_bytes(600)),0,'2015-05-05','2020-01-01' from numbers where n<=5000;
insert into threads(title) select concat('How do I ',repeat('really ',n%8),'tune this, part ',n,'?') from numbers;
insert into mail_queue(recipient,headers,body) select concat('m',n,'@example.org'),json_object('subject','New reply','list',json_array('a','b')),repeat('<p class="x">Hello</p>\r\n',10+n%5) from numbers where n<=3000;
insert into options(name,value) select concat('option_',n),concat('a:1:{s:5:"value";i:',n,';}') from numbers where n<=300;
analyze table members,threads,mail_queue,options;
-- Each round
begin;
insert into posts(thread,author,body) values(20000-$n*13,'member_$n',repeat('これは返信です。 It works, "mostly".\n',1+($n*$n)%60));
update members set karma=karma+1 where name=concat('member_',$n*11);
insert into votes values($n%50,concat('member_',$n%75),1+$n div 100) on duplicate key update score=values(score);
insert into views values($n%25,curdate(),1),(100+$n,curdate(),1) on duplicate key update hits=hits+1;
delete from mail_queue order by id limit 3;
update options set value=concat('a:1:{s:5:"value";i:',$n*1000,';}') where name='option_7';
commit;
