-- A small shop, with an upsert and a table without a key.
create table products(id bigint auto_increment primary key,sku varchar(20),description text,price decimal(10,2),attrs json,updated_at timestamp default current_timestamp on update current_timestamp);
create table orders(id bigint auto_increment primary key,customer_id bigint,status enum('new','paid'),total decimal(12,2),note text,created_at datetime(6) default current_timestamp(6));
create table stock(product_id int primary key,qty int not null);
create table sessions(token char(36) primary key,customer_id bigint,seen datetime default current_timestamp);
create table audit_log(at timestamp(3) default current_timestamp(3),actor varchar(40),detail json);
insert into products(sku,description,price,attrs,updated_at) with recursive g(n) as (select 1 union all select n+1 from g where n<1000) select concat('SKU-',n),repeat('A sentence about the product. ',12),n/7,'{"color": "red", "size": "M"}','2020-01-01' from g;
-- Each round
begin;
insert into orders(id,customer_id,status,total) values($n,$n,'new',59.97);
update orders set status='paid' where id=$n;
insert into stock values($n%20,1) on duplicate key update qty=qty+1;
update products set price=price+1 where id=$n*3;
insert into sessions(token,customer_id) values(uuid(),$n);
delete from sessions where customer_id=$n-50;
insert into audit_log(actor,detail) values('checkout',json_object('order',$n,'action','paid'));
commit;
