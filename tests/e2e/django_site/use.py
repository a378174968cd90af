"""A day in the site's life, through Django's own models. `django shell` runs it."""

import uuid

from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import Group, Permission, User
from django.contrib.flatpages.models import FlatPage
from django.contrib.redirects.models import Redirect
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sites.models import Site
from django.db import IntegrityError, transaction
from django.utils import timezone

day = uuid.uuid4().hex[:8]
site = Site.objects.create(domain=f"{day}.example.com", name="Büro 東京")
editors = Group.objects.create(name=f"editors {day}")
editors.permissions.set(Permission.objects.all())

for number in range(20):
    with transaction.atomic():
        user = User.objects.create_user(f"{day}-{number}", first_name="Zoë 🐬", last_login=timezone.now())
        user.groups.add(editors)
        user.user_permissions.add(*Permission.objects.all()[number : number + 2])
        page = FlatPage.objects.create(url=f"/{day}/{number}/", title="It's \\ here", content="<p>é</p>\n" * 500)
        page.sites.add(site)
        Redirect.objects.create(site=site, old_path=f"/old/{number}/", new_path=page.url)
        LogEntry.objects.log_actions(user.pk, [page], CHANGE, [{"changed": {"fields": ["Title"]}}])
        try:
            with transaction.atomic():
                Group.objects.create(name=f"never {day}")
                User.objects.create_user(user.username)
        except IntegrityError:
            session = SessionStore()
            session["user"] = user.pk
            session.save()

User.objects.filter(username__endswith="1").update(is_staff=True)
User.objects.filter(username__endswith="7").delete()
FlatPage.objects.filter(url__endswith="3/").delete()
