from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('access', '0003_device_tokens'),
    ]

    operations = [
        migrations.AlterField(
            model_name='signingkey',
            name='published_until',
            field=models.DateTimeField(blank=True, help_text='Its grants verify until then.', null=True),
        ),
        migrations.AddField(
            model_name='signingkey',
            name='has_leaked',
            field=models.BooleanField(db_default=False, default=False, help_text='Stop publishing this former key, so that its grants and evidence no longer verify.'),
        ),
    ]
