"""A Django site made of the applications that come with Django. The environment names its database."""

import os

import pymysql

pymysql.install_as_MySQLdb()

SECRET_KEY = "for tests"
SITE_ID = 1
CONTRIB = ["admin", "auth", "contenttypes", "flatpages", "redirects", "sessions", "sites"]
INSTALLED_APPS = [f"django.contrib.{name}" for name in CONTRIB]
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.mysql",
        "HOST": "127.0.0.1",
        "PORT": os.environ["SITE_PORT"],
        "NAME": os.environ["SITE_DATABASE"],
        "USER": "root",
    }
}
