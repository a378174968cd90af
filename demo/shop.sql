-- For MariaDB: the shop before capture starts.
CREATE DATABASE shop;
USE shop;

CREATE TABLE customers (
  customer_id INT PRIMARY KEY,
  name VARCHAR(40) NOT NULL,
  city VARCHAR(40) NOT NULL
);
CREATE TABLE orders (
  order_id INT PRIMARY KEY,
  customer_id INT NOT NULL,
  status ENUM('new', 'paid', 'shipped') NOT NULL,
  total DECIMAL(8, 2) NOT NULL,
  FOREIGN KEY (customer_id) REFERENCES customers (customer_id) ON DELETE CASCADE
);

INSERT INTO customers VALUES (1, 'Ada', 'London'), (2, 'Grace', 'New York'), (3, 'Linus', 'Helsinki');
INSERT INTO orders VALUES (101, 1, 'shipped', 19.90), (102, 2, 'new', 250.00), (103, 3, 'paid', 42.50);
