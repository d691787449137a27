#nullable enable
using System;
using System.Linq;

namespace Relayd.Protocol
{
    /// <summary>All that it takes to retake a seat: who, the proof, and where.</summary>
    internal sealed class ResumeToken
    {
        const byte Version = 1;

        public readonly byte[] Member, Key;
        public readonly Address Node;

        public ResumeToken(byte[] member, byte[] key, Address node) =>
            (Member, Key, Node) = (member, key, node);

        public static ResumeToken? TryParse(string text)
        {
            try
            {
                var token = new Reader(Base64Url.Decode(text.Trim()));
                byte version = token.U8();
                byte[] member = token.Bytes(Wire.InstanceBytes).ToArray();
                byte[] key = token.Bytes(Wire.KeyBytes).ToArray();
                Address? node = Address.TryParse(token.Text());
                return version == Version && node != null ? new ResumeToken(member, key, node) : null;
            }
            catch (MalformedException)
            {
                return null;
            }
        }

        public string Encode() => Base64Url.Encode(
            Member.Prepend(Version).Concat(Key).Concat(Wire.Utf8.GetBytes(Node.ToString())).ToArray());
    }

    internal static class Base64Url
    {
        public static bool Holds(string text) => text.Length > 0 && text.All(
            letter => (letter < 128 && char.IsLetterOrDigit(letter)) || letter is '-' or '_');

        public static string Encode(byte[] data) =>
            Convert.ToBase64String(data).TrimEnd('=').Replace('+', '-').Replace('/', '_');

        public static byte[] Decode(string text)
        {
            if (!Holds(text) || text.Length % 4 == 1)
                throw new MalformedException("the text is not base64url");
            string padded = text.PadRight((text.Length + 3) / 4 * 4, '=');
            return Convert.FromBase64String(padded.Replace('-', '+').Replace('_', '/'));
        }
    }
}
