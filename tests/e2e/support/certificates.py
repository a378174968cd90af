"""Certificates for a test's own MySQL."""

from .machine import run


def version_1_certificate(folder):
    """Server options for a certificate without extensions, as MySQL's manual has long told users to make them."""

    def openssl(command):
        return run("openssl", *command.split(), cwd=folder)

    def is_version_1():
        return "Version: 1 " in openssl("x509 -in server.pem -noout -text")

    signed = "-in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -out server.pem"
    openssl("req -x509 -newkey rsa:2048 -nodes -subj /CN=authority -keyout ca.key -out ca.pem")
    openssl("req -newkey rsa:2048 -nodes -subj /CN=localhost -keyout server.key -out server.csr")
    openssl(f"x509 -req {signed}")
    if not is_version_1():  # From 3.2 on, OpenSSL makes one only on request.
        openssl(f"req -config /dev/null -x509v1 {signed}")
    assert is_version_1()
    return f"--ssl-ca={folder}/ca.pem", f"--ssl-cert={folder}/server.pem", f"--ssl-key={folder}/server.key"
