#nullable enable
using System;
using System.Text;
using Relayd.Protocol;

namespace Relayd
{
    /// <summary>Checks of the caller's arguments. Each exception names the argument.</summary>
    internal static class Check
    {
        public static long Range(long value, long least, long most, string name) =>
            value >= least && value <= most
                ? value
                : throw new ArgumentOutOfRangeException(name, value, $"It must be from {least} to {most}.");

        public static void Size(int bytes, int most, string name)
        {
            if (bytes > most)
                throw new ArgumentException($"It has {bytes} bytes, and may have at most {most}.", name);
        }

        public static byte[] Text(string text, int mostBytes, string name)
        {
            try
            {
                byte[] utf8 = Wire.Utf8.GetBytes(text ?? throw new ArgumentNullException(name));
                Size(utf8.Length, mostBytes, name);
                return utf8;
            }
            catch (EncoderFallbackException)
            {
                throw new ArgumentException("It holds half of a surrogate pair.", name);
            }
        }
    }
}
