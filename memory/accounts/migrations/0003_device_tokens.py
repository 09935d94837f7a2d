from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('access', '0002_invitations_and_keys'),
    ]

    operations = [
        migrations.AddField(
            model_name='token',
            name='is_device',
            field=models.BooleanField(db_default=False, default=False, editable=False),
        ),
    ]
