from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('imports', '0001_initial'),
    ]

    operations = [
        migrations.AddField(
            model_name='upload',
            name='omissions',
            field=models.BinaryField(default=b''),
        ),
        migrations.AddField(
            model_name='upload',
            name='preview',
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name='upload',
            name='previewed_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='upload',
            name='revision',
            field=models.PositiveIntegerField(default=0),
        ),
    ]
